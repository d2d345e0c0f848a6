# Keep a room at 21 degrees
name: thermostat
leak: 0.05 # the share of the way to the heater's or the outside's temperature that the room goes in a step
n_steps: 40
