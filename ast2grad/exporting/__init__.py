"""`export`: a derivative as a module that needs neither ast2grad nor the user's code."""
