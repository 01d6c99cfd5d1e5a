"""`make test-training` runs these. Their names keep them out of the ordinary suite."""

import pytest
import torch
import transformers


@pytest.fixture
def train(tmp_path):
    """Two steps of plain SGD. It returns the Trainer, and the weights that it changed."""

    def run(model, examples, collator=None, resume=None, **options):
        options = {
            "per_device_train_batch_size": 2,
            "save_strategy": "no",
            "max_steps": 2,
        } | options
        arguments = transformers.TrainingArguments(
            tmp_path, learning_rate=0.1, optim="sgd", use_cpu=True, report_to=[], **options
        )
        trainer = transformers.Trainer(model, arguments, collator, examples)
        trainer.train(resume)
        return trainer, {n: p.detach() for n, p in model.named_parameters() if p.requires_grad}

    return run


@pytest.fixture
def examples():
    rows = torch.randint(1, 90, (4, 8), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": row, "labels": row} for row in rows]
