"""Intrusion detectors for CAN, network flow and V2X traffic."""
