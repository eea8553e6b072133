"""What is learned of a vehicle, and how its buses are then watched."""
