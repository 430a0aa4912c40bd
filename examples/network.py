"""A small convolutional network, its optimiser and the moving average of its weights.

To train your own model, change `body`. Only the model is on the device: tensors come and go on the CPU.
"""

import copy
import math
from dataclasses import dataclass

import torch
from augment import cut_mix, flipped, shifted
from images import Images
from torch import Tensor, nn

HIDDEN = 128
BATCH = 128
LEARNING_RATE = 3e-3
DECAY = 0.999  # of the moving average
MIX_CHANCE = 0.5  # that a rejected row is mixed with a selected one


@dataclass(frozen=True)
class Training:
    """What every network of a comparison shares."""

    epochs: int = 15
    shift: int = 1  # pixels
    flip: bool = True
    device: str = "cpu"


class FlattenChannelsLast(nn.Module):
    """Flatten in the order of memory, which spares a copy in each direction."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def body(channels: int, height: int, width: int) -> nn.Module:
    """From images to HIDDEN features. Strides stand in for pooling, which is slow on a CPU."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, stride=2, padding=2, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(inplace=True),
        FlattenChannelsLast(),
        nn.Linear(32 * math.ceil(height / 4) * math.ceil(width / 4), HIDDEN, bias=False),
        nn.BatchNorm1d(HIDDEN),  # without it, training on mostly wrong labels can stall
        nn.ReLU(inplace=True),
    )


def decay(step: int) -> float:
    """DECAY alone would remember the random start for thousands of steps. This spans about the last tenth of them."""
    return min(DECAY, step / (step + 9))


class Network:
    """`model` takes the steps. `average` follows it, and gives every feature and prediction."""

    def __init__(self, images: Images, training: Training) -> None:
        self.images, self.training, self.steps = images, training, 0
        self.model = nn.Sequential(body(*images.train.shape[1:]), nn.Linear(HIDDEN, images.classes))
        self.model.to(training.device, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.model).eval()
        self.optimiser = torch.optim.Adam(self.model.parameters(), LEARNING_RATE, fused=True)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, training.epochs)

    def train_epoch(self, rows: Tensor, targets: Tensor, selected: Tensor | None = None) -> None:
        """One pass over these rows. `targets` has every training row's chance of each class.

        With the mask `selected`, the other rows are mixed with those by CutMix.
        """
        # Batches of even size: a last batch of a few rows would upset the batch norm, and one row is too few.
        batches = rows[torch.randperm(len(rows))].tensor_split(math.ceil(len(rows) / BATCH)) if len(rows) > 1 else ()
        pool = None if selected is None else selected.nonzero()[:, 0]
        for batch in batches:
            x, y = self.augmented(batch), targets[batch]
            if selected is not None:
                mixed = ~selected[batch] & (torch.rand(len(batch)) < MIX_CHANCE)
                donors = pool[torch.randint(len(pool), [int(mixed.sum())])]
                x[mixed], y[mixed] = cut_mix(x[mixed], y[mixed], self.augmented(donors), targets[donors])
            self.step(x.to(self.training.device), y.to(self.training.device))
        self.schedule.step()

    def augmented(self, rows: Tensor) -> Tensor:
        images = shifted(self.images.train[rows], self.training.shift)
        return flipped(images) if self.training.flip else images

    def step(self, images: Tensor, targets: Tensor) -> None:
        self.optimiser.zero_grad()
        nn.functional.cross_entropy(self.model(images), targets).backward()
        self.optimiser.step()
        self.steps += 1
        # The state includes the batch norms' statistics.
        for mean, latest in zip(self.average.state_dict().values(), self.model.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(latest, 1 - decay(self.steps))

    @torch.no_grad()
    def outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The last hidden layer, and the chance of each class."""
        hidden, head = self.average
        features = torch.cat([hidden(batch.to(self.training.device)) for batch in images.split(2 * BATCH)])
        return features.cpu(), head(features).softmax(dim=1).cpu()

    def accuracy(self, images: Tensor, labels: Tensor) -> float:
        _, chances = self.outputs(images)
        return (chances.argmax(dim=1) == labels).double().mean().item()

    def weights(self) -> dict[str, Tensor]:
        return {name: values.cpu() for name, values in self.average.state_dict().items()}
