"""MediaPipe's own tools for TFLite's metadata. This file runs itself in their environment."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def ask_mediapipe(*jobs: tuple[Any, ...]) -> list[Any]:
    """Each job names one of the functions below, and gives its arguments."""
    from support.environments import python_of

    given = json.dumps(jobs, default=str)
    done = subprocess.run(
        [python_of("mediapipe"), __file__], input=given, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def describe(model: str) -> dict[str, Any]:
    """The metadata, after the checks that MediaPipe makes when it adds such to a model."""
    from mediapipe.tasks.python.metadata import metadata

    shown = metadata.MetadataDisplayer.with_model_file(model)
    populator = metadata.MetadataPopulator.with_model_buffer(Path(model).read_bytes())
    populator.load_metadata_buffer(shown.get_metadata_buffer())
    names = shown.get_packed_associated_file_list()
    assert set(populator.get_recorded_associated_file_list()) <= set(names)
    files = {name: shown.get_associated_file_buffer(name).decode() for name in names}
    return {**json.loads(shown.get_metadata_json()), "files": files}


def classify(model: str, *pictures: str) -> list[list[tuple[str, float]]]:
    """The five best labels for each .npy of pixels, with their scores."""
    import mediapipe
    import numpy as np
    from mediapipe.tasks.python import BaseOptions, vision

    options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=model), max_results=5)
    with vision.ImageClassifier.create_from_options(options) as classifier:
        images = [mediapipe.Image(mediapipe.ImageFormat.SRGB, np.load(path)) for path in pictures]
        found = [classifier.classify(image).classifications[0].categories for image in images]
    return [[(each.category_name, each.score) for each in best] for best in found]


def populate(model: str, task: str, labels: list[str]) -> None:
    """Gives a model the metadata of an image classifier or of a detector, in place."""
    from mediapipe.tasks.python.metadata.metadata_writers import (
        image_classifier,
        metadata_writer,
        object_detector,
    )

    create = {
        "classifier": image_classifier.MetadataWriter.create,
        "detector": object_detector.MetadataWriter.create_for_models_with_nms,
    }[task]
    named = metadata_writer.Labels().add(labels, exported_filename="classes.txt")
    content = bytearray(Path(model).read_bytes())
    writer = create(content, [127.5], [127.5], named)
    Path(model).write_bytes(writer.populate()[0])


if __name__ == "__main__":
    json.dump(
        [globals()[name](*arguments) for name, *arguments in json.load(sys.stdin)], sys.stdout
    )
