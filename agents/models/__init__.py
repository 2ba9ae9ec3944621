"""The model APIs: one module for each wire format, shared by the loop and the meter."""
