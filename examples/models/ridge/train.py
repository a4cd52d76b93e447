"""Recovers the weights of a noisy linear function by ridge regression."""

import json
import random
import sys

TRUE_WEIGHTS, PENALTY, RATE = [1.5, -2.0, 0.0, 0.7], 0.001, 0.1


def predict(weights, features):
    return sum(weight * feature for weight, feature in zip(weights, features, strict=True))


rng = random.Random(0)
rows = [[rng.gauss(0, 1) for _ in TRUE_WEIGHTS] for _ in range(300)]
data = [(row, predict(TRUE_WEIGHTS, row) + rng.gauss(0, 0.1)) for row in rows]
weights = [0.0] * len(TRUE_WEIGHTS)
for _ in range(100):
    errors = [(predict(weights, row) - target, row) for row, target in data]
    for index, weight in enumerate(weights):
        gradient = sum(error * row[index] for error, row in errors) / len(data)
        weights[index] -= RATE * (gradient + PENALTY * weight)
worst = max(abs(found - true) for found, true in zip(weights, TRUE_WEIGHTS, strict=True))
print(f"largest error in a weight: {worst:.3f}")
with open("model.json", "w") as file:
    json.dump(weights, file)
sys.exit(0 if worst < 0.05 else "the weights were not recovered")
