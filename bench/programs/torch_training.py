"""After PyTorch's quick start: a network of three layers learns to classify small images."""

import torch
from torch import nn

torch.manual_seed(0)
images = torch.rand(19_200, 1, 28, 28)
labels = images[:, 0, 0, :10].argmax(1)


def main() -> list[float]:
    torch.manual_seed(0)
    layers = [
        nn.Linear(28 * 28, 512),
        nn.ReLU(),
        nn.Linear(512, 512),
        nn.ReLU(),
        nn.Linear(512, 10),
    ]
    model = nn.Sequential(nn.Flatten(), *layers)
    optimizer, loss_of = torch.optim.SGD(model.parameters(), lr=1e-3), nn.CrossEntropyLoss()
    for batch, answers in zip(images.split(64), labels.split(64), strict=True):
        loss = loss_of(model(batch), answers)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return [loss.item()]
