"""Train a tiny GPT-2 from scratch with the Hugging Face Trainer. Nothing is downloaded."""

import argparse

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

VOCABULARY, LENGTH = 32, 16


def arithmetic_sequences() -> list[dict[str, torch.Tensor]]:
    sequences = [
        (first + gap * torch.arange(LENGTH)) % VOCABULARY
        for first in range(VOCABULARY)
        for gap in range(5)
    ]
    return [{"input_ids": tokens, "labels": tokens} for tokens in sequences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max_steps", type=int, default=60)
    parser.add_argument("--save_steps", type=int, default=20)
    parser.add_argument("--output_dir", default="checkpoints")
    parser.add_argument("--resume_from_checkpoint")
    flags = parser.parse_args()

    set_seed(0)
    config = GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=LENGTH,
        n_embd=32,
        n_layer=2,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    arguments = TrainingArguments(
        output_dir=flags.output_dir,
        max_steps=flags.max_steps,
        save_steps=flags.save_steps,
        logging_steps=1,
        learning_rate=3e-3,
        dataloader_pin_memory=False,
        report_to="none",
    )
    trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=arithmetic_sequences())
    trainer.train(resume_from_checkpoint=flags.resume_from_checkpoint)


if __name__ == "__main__":
    main()
