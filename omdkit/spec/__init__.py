"""From names, mappings and YAML to a checked blueprint of a model, and back."""
