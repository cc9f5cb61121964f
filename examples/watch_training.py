"""Train a small network on two spirals, and audit every step that its optimizer takes."""

import sys

import torch
from torch import nn

import rmsproof

torch.manual_seed(0)
radius, labels = torch.rand(512), torch.arange(512) % 2
angle = 6 * radius + torch.pi * labels
points = torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1)

model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01, alpha=0.9)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 300)

with rmsproof.watch(optimizer, model=model) as watch:
    for _ in range(300):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(points), labels)
        loss.backward()
        optimizer.step()
        scheduler.step()

print(f"final loss {loss.item():.4f}\n")
print(watch.report)
sys.exit(watch.report.exit_status)
