"""Run models in onert: `onert_runner.py MODEL...`, with MODEL.in.npz beside each.

It writes MODEL.out.npz, or MODEL.error with onert's message. Each model gets a process of its own,
because onert may abort.
"""

import multiprocessing
import sys
from pathlib import Path

import numpy as np


def run(model: str) -> None:
    from onert import infer

    try:
        with np.load(f"{model}.in.npz") as archive:
            inputs = list(archive.values())
        session = infer.session(model)
        np.savez(f"{model}.out.npz", *session.infer(inputs))
    except Exception as failure:
        Path(f"{model}.error").write_text(str(failure))


if __name__ == "__main__":
    for path in sys.argv[1:]:
        child = multiprocessing.get_context("fork").Process(target=run, args=(path,))
        child.start()
        child.join()
