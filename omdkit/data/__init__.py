"""Users' rows and labels, brought to the forms that the engines read."""
