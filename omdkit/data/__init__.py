"""Users' rows, labels and files, brought to the forms that the engines read."""
