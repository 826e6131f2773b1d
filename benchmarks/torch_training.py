"""Fine-tuning as a PyTorch user would write it. As a script, it trains a config's recipe.

python -m benchmarks.torch_training --config configs/laptop.py --data TRAIN --out FOLDER
"""

import math
import sys

import numpy as np
import torch
import transformers

import mrcjax
from mrcjax.cli.flags import parse_command
from mrcjax.cli.verbs import read_config
from mrcjax.models.loading import describe_model
from mrcjax.prompts.windows import Role
from mrcjax.training.batches import Batch, Batches

#: As buckets, these pad a batch to its longest window alone.
EVERY_LENGTH = range(1, 513)


class TorchTrainer:
    def __init__(self, name: str, recipe: mrcjax.Recipe, steps: int) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(
            name, attn_implementation="sdpa"
        ).to(self.device)
        self.model.train()
        self.recipe = recipe
        weights = list(self.model.parameters())
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        betas = recipe.beta1, recipe.beta2
        self.optimizer = torch.optim.AdamW(
            groups, recipe.learning_rate, betas, recipe.epsilon, fused=True
        )
        self.schedule = transformers.get_linear_schedule_with_warmup(
            self.optimizer, int(recipe.warmup * steps), steps
        )

    def step(self, batch: Batch, microbatch: int) -> float:
        real = np.flatnonzero(batch.shares)
        total = 0.0
        for at in range(0, len(real), microbatch):
            chosen = real[at : at + microbatch]
            ids, roles, labels = (
                torch.tensor(a[chosen], device=self.device).long() for a in batch[:3]
            )
            inputs = {"input_ids": ids, "attention_mask": (roles != 0).long()}
            if getattr(self.model.config, "type_vocab_size", 0) > 1:
                inputs["token_type_ids"] = ((roles & (Role.PASSAGE | Role.END_SEP)) != 0).long()
            output = self.model(**inputs, start_positions=labels[:, 0], end_positions=labels[:, 1])
            loss = output.loss * len(chosen) / len(real)
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return total


def main() -> None:
    config = read_config(parse_command(["train", *sys.argv[1:]]))
    described, recipe = describe_model(config.model), config.train
    examples = mrcjax.load_data(config.data).sample(config.limit, config.seed)
    windows = described.prompt(config.windows).windowing
    batches = Batches(examples, described, windows, recipe.batch_size, config.seed)
    steps = recipe.steps or math.ceil(recipe.epochs * batches.per_epoch)
    torch.manual_seed(config.seed)
    trainer = TorchTrainer(config.model, recipe, steps)
    for step in range(steps):
        loss = trainer.step(batches.at(step, EVERY_LENGTH), 4)
        if step % 50 == 0:
            print(f"step {step} of {steps}: loss {loss:.3f}", flush=True)
    trainer.model.save_pretrained(config.out)
    transformers.AutoTokenizer.from_pretrained(config.model).save_pretrained(config.out)


if __name__ == "__main__":
    main()
