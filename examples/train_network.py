"""Trains a small transformer to predict the next token of made-up text."""

import argparse

import torch
from torch import nn

WORDS, WIDTH, LENGTH = 32_000, 1024, 512

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--steps", type=int, default=2)
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, dropout=0, batch_first=True)
embed, blocks = nn.Embedding(WORDS, WIDTH), nn.TransformerEncoder(layer, 2)
head = nn.Linear(WIDTH, WORDS)
model = nn.ModuleList([embed, blocks, head]).to(device)
optimizer = torch.optim.AdamW(model.parameters())
mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, device)

for _ in range(options.steps):
    tokens = torch.randint(WORDS, (options.batch, LENGTH + 1), device=device)
    logits = head(blocks(embed(tokens[:, :-1]), mask, is_causal=True))
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
