"""How far back does a character-level GRU's gradient detect as it trains, and where can backpropagation be cut?

The text is the documentation that ships with Python.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import nn

from learnwindow import figures, nets


class LanguageModel(nn.Module):
    def __init__(self, letters: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(letters, 16), nn.Linear(64, letters)
        self.gru = nn.GRU(16, 64, batch_first=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.gru(self.embed(tokens))[0])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--length", type=int, default=64, help="characters in a sequence")
parser.add_argument("--sequences", type=int, default=1024, help="sequences kept for the audit")
parser.add_argument("--steps", type=int, default=600, help="training steps")
parser.add_argument("--out", type=Path, default=Path("runs/language-model"))
options = parser.parse_args()

# Some passages appear under several topics, and a repeated sequence would not be an independent one.
text = "\n".join(dict.fromkeys(line.strip() for topic in topics.values() for line in topic.splitlines()))
letters = {letter: number for number, letter in enumerate(sorted(set(text)))}
torch.manual_seed(0)
pieces = torch.tensor([letters[letter] for letter in text]).unfold(0, options.length + 1, options.length + 1)
pieces = pieces[torch.randperm(len(pieces))]
held_out, training = pieces[: options.sequences], pieces[options.sequences :]

model = LanguageModel(len(letters))
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
data = held_out[:, :-1], held_out[:, 1:]
settings = {"loss": "cross_entropy", "optimizer": optimizer, "max_lag": options.length // 2}
tracker = nets.WindowTracker(model, *data, every=options.steps // 3, n=[64, 1024, 16384], **settings)
for _ in range(options.steps):
    batch = training[torch.randint(len(training), (32,))]
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch[:, :-1]).mT, batch[:, 1:]).backward()
    optimizer.step()
    tracker.step()

result = nets.audit(model, *data, **settings)
print(result)
sliding = result.truncation_length(0.05, scheme="sliding")
print(f"\nFor a bias under 5%, backpropagate each character's loss {sliding} characters back.")
result.save(options.out / "audit.json")
figures.plot_history(tracker.history).figure.savefig(options.out / "history.png")
figures.plot_truncation(result).figure.savefig(options.out / "truncation.png")
