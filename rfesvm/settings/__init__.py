"""Each setting's name, default, constraint and help text, declared once.

This package imports only the standard library, so that ``rfesvm --help`` can read it.
"""
