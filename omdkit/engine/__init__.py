"""The reference loop, the compiled loop, and the memory that both run on."""
