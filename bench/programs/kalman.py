"""A bank of 5,000 Kalman filters, each tracking a position and a velocity in three dimensions."""

import numpy as np

rng = np.random.default_rng(0)
count = 5_000
motion = np.eye(6) + 0.1 * np.eye(6, k=3)
sensor = np.eye(3, 6)
noise = np.eye(3) * rng.uniform(0.5, 2, (count, 1, 1))
state, covariance = np.zeros((count, 6, 1)), np.tile(np.eye(6), (count, 1, 1))

for step in range(400):
    state = motion @ state
    covariance = motion @ covariance @ motion.T + 0.01 * np.eye(6)
    reading = 0.1 * step + rng.standard_normal((count, 3, 1))
    gain = np.linalg.solve(sensor @ covariance @ sensor.T + noise, sensor @ covariance).mT
    state += gain @ (reading - sensor @ state)
    covariance -= gain @ sensor @ covariance
print(state.mean(), covariance.mean())
