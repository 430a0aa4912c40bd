"""A small convolutional network and its optimiser. To train your own model, change `body`."""

import math

import torch
from images import Images
from torch import Tensor, nn

HIDDEN = 128
BATCH = 128
LEARNING_RATE = 1e-3


def body(channels: int, height: int, width: int) -> nn.Module:
    """From images to HIDDEN features. Strides stand in for pooling, which is slow on a CPU."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, stride=2, padding=2),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * math.ceil(height / 4) * math.ceil(width / 4), HIDDEN),
        nn.ReLU(),
    )


class Network:
    def __init__(self, images: Images, epochs: int) -> None:
        self.images = images
        self.body, self.head = body(*images.train.shape[1:]), nn.Linear(HIDDEN, images.classes)
        self.model = nn.Sequential(self.body, self.head).to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.Adam(self.model.parameters(), LEARNING_RATE, fused=True)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, epochs)

    def train_epoch(self, rows: Tensor) -> None:
        """One pass over these training rows, with their given labels."""
        self.model.train()
        # Batches of even size: a last batch of a few rows would upset the batch norm.
        for batch in rows[torch.randperm(len(rows))].tensor_split(math.ceil(len(rows) / BATCH)):
            self.optimiser.zero_grad()
            nn.functional.cross_entropy(self.model(self.images.train[batch]), self.images.labels[batch]).backward()
            self.optimiser.step()
        self.schedule.step()

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """The last hidden layer."""
        self.model.eval()
        return torch.cat([self.body(batch) for batch in images.split(2 * BATCH)])

    @torch.no_grad()
    def test_accuracy(self) -> float:
        predicted = self.head(self.features(self.images.test)).argmax(dim=1)
        return (predicted == self.images.test_labels).double().mean().item()
