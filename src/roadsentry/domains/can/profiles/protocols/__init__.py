"""Diagnostics and J1939's own services. Their frames are few, and go through plain Python.

Like the compiled pass, these modules observe and decide nothing. Start reading at `routing`.
"""
