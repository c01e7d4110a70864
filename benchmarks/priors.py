"""How fast text priors are built: against a phrase-by-phrase loop, at ten times the reports, and on a second run.

python -m benchmarks.priors textbrats_reports.csv [--encoder google-bert/bert-base-uncased]
"""

import argparse
import json
import multiprocessing
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from text_priors import CACHE_NAME, extract_phrases, identify_encoder, load_priors, read_reports, swap_sides
from text_priors.encoders import encoder_folder
from text_priors.phrases import MAX_REPORT_CHARACTERS

LOOP_SAMPLE = 150
HOSTILE = [*"?.@(,-", "?.", "a-", "no 1 ", "not (no) ", "no edema or ", "Dr White ", "edema\n"]


def measure(reports: Path, encoder: str = "google-bert/bert-base-uncased", scale: int = 10) -> dict[str, float]:
    """Times are CPU seconds, without imports; each run has a process of its own, so that peak memory is its own."""
    texts = list(read_reports(reports).texts.values())
    identify_encoder(encoder)  # Any download happens before the clock starts.
    phrases = [phrase.text for text in texts for phrase in extract_phrases(text)]
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        few, many = _write(Path(scratch, "few"), texts), _write(Path(scratch, "many"), _recombined(texts, scale))
        loop = pool.submit(_loop, phrases, encoder).result()
        seconds, memory, distinct = pool.submit(_build, few, encoder).result()
        scaled_seconds, scaled_memory, scaled_distinct = pool.submit(_build, many, encoder).result()
        return {
            "reports": len(texts),
            "phrases": len(phrases),
            "distinct_phrases": distinct,
            "loop_s": loop,
            "build_s": seconds,
            "speedup": loop / seconds,
            "peak_mb": memory,
            "second_run_s": _second_run(few, encoder),
            "scaled_distinct_phrases": scaled_distinct,
            "scaled_build_s": scaled_seconds,
            "scaled_peak_mb": scaled_memory,
            "scaled_second_run_s": _second_run(many, encoder),
            **hostile_text(),
        }


def hostile_text() -> dict[str, float]:
    """The slowest of some repetitive reports at the length limit, and how much longer it takes than a quarter of it."""

    def seconds(unit: str, length: int) -> float:
        start = time.process_time()
        extract_phrases(unit * (length // len(unit)))
        return time.process_time() - start

    longest, unit = max((seconds(unit, MAX_REPORT_CHARACTERS), unit) for unit in HOSTILE)
    return {"hostile_s": longest, "hostile_growth": longest / seconds(unit, MAX_REPORT_CHARACTERS // 4)}


def _recombined(texts: list[str], scale: int) -> list[str]:
    """More reports than there are: each takes its sentences from random reports, and half have their sides swapped."""
    rng, split = random.Random(0), [text.split(". ") for text in texts]
    mixed = (
        ". ".join((one := rng.choice(split))[min(n, len(one) - 1)] for n in range(len(own))) for own in split * scale
    )
    return [swap_sides(text) if number % 2 else text for number, text in enumerate(mixed)]


def _write(folder: Path, texts: list[str]) -> Path:
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"case{number}.txt").write_text(text, encoding="utf-8")
        (folder / f"case{number}_0000.nii.gz").touch()
    return folder


def _loop(phrases: list[str], encoder: str) -> float:
    """The plain loop, timed on a random sample of the phrases and scaled to all. Loading the model is not counted."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = encoder_folder(identify_encoder(encoder))
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    sample = random.Random(0).sample(phrases, min(LOOP_SAMPLE, len(phrases)))
    with torch.inference_mode():
        model(**tokenizer("warm up", return_tensors="pt"))
        start = time.process_time()
        for phrase in sample:
            model(**tokenizer(phrase, return_tensors="pt")).last_hidden_state[0, 1:-1].mean(0)
    return (time.process_time() - start) * len(phrases) / len(sample)


def _build(folder: Path, encoder: str) -> tuple[float, float, int]:
    """Reading, phrase rules, loading the model, encoding and writing the cache."""
    from transformers import AutoTokenizer, BertModel  # noqa: F401

    start = time.process_time()
    priors = load_priors(folder / CACHE_NAME, [file.stem for file in folder.glob("*.txt")], folder, encoder)
    seconds = time.process_time() - start
    distinct = {phrase.text for prior in priors.cases.values() for phrase in prior.phrases}
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, len(distinct)


def _second_run(folder: Path, encoder: str) -> float:
    """The whole command, Python's start included. It stores the snapshot, and must not import torch."""
    # The command times itself: the children's times of this process would take in a worker that ends meanwhile.
    script = (
        "import sys, time; from nnunetv2_umcf.cli.main import main; "
        "failed = main(); print(time.process_time()); sys.exit(failed or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "priors", folder, "--encoder", encoder]
    return float(subprocess.check_output(command).split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path)
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased")
    parser.add_argument("--scale", type=int, default=10)
    print(json.dumps({name: round(value, 2) for name, value in measure(**vars(parser.parse_args())).items()}, indent=2))
