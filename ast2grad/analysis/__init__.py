"""Facts about a function: effects, aliases, shapes and activity. None of these changes it."""
