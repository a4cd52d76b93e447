"""Trains a network with one hidden layer to tell two interleaved spirals apart."""

import json
import math
import random
import sys

HIDDEN, EPOCHS, RATE = 24, 120, 0.08


def spirals(count, rng):
    for _ in range(count):
        label, turn = rng.randrange(2), rng.uniform(0.15, 1)
        angle = 1.75 * math.pi * turn + math.pi * label
        yield [2 * turn * f(angle) + rng.gauss(0, 0.08) for f in (math.cos, math.sin)], label


def forward(model, point):
    hidden = [math.tanh(a * point[0] + b * point[1] + bias) for a, b, bias in model["hidden"]]
    logit = sum(weight * value for weight, value in zip(model["output"], hidden, strict=True))
    return hidden, 0.5 + 0.5 * math.tanh(logit / 2)


def train(data, rng):
    model = {
        "hidden": [[rng.gauss(0, 1) for _ in range(3)] for _ in range(HIDDEN)],
        "output": [rng.gauss(0, 0.1) for _ in range(HIDDEN)],
    }
    for epoch in range(1, EPOCHS + 1):
        loss = 0.0
        for point, label in data:
            hidden, probability = forward(model, point)
            loss -= math.log(max(1e-12, probability if label else 1 - probability))
            step = RATE * (probability - label)
            for unit, value in enumerate(hidden):
                back = step * model["output"][unit] * (1 - value * value)
                model["output"][unit] -= step * value
                for index, feature in enumerate((*point, 1)):
                    model["hidden"][unit][index] -= back * feature
        if epoch % 30 == 0:
            print(f"epoch {epoch}: loss {loss / len(data):.4f}")
    return model


rng = random.Random(0)
model = train(list(spirals(200, rng)), rng)
held_out = list(spirals(400, rng))
accuracy = sum(round(forward(model, x)[1]) == y for x, y in held_out) / len(held_out)
print(f"held-out accuracy: {accuracy:.1%}")
with open("model.json", "w") as file:
    json.dump(model, file)
sys.exit(0 if accuracy >= 0.95 else "the accuracy is below 95%")
