"""Tables and labels to arrays, and back."""
