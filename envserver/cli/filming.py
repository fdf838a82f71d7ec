"""What the commands that make videos share."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from typer import echo

from envserver.engines.base import Bytes
from envserver.extras import require_extra
from envserver_client.errors import ArgumentError

Frames = Generator[Sequence[Bytes], None, None]
"""For each frame of the video, a picture of each env."""


def video_path(output: Path, command: str) -> Path:
    output = output.expanduser()
    if output.suffix.lower() not in (".mp4", ".gif") or output.is_dir():
        raise ArgumentError(f"--output must be an .mp4 or a .gif file, and {output} is not.")
    require_extra("video", f"`envserver {command}`")
    return output


def film(frames: Frames, total: int | None, unit: str, output: Path, fps: int, zoom: int) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from envserver.cli.video import Video, mosaic

    console, video = Console(stderr=True), Video(output, fps, zoom)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    try:
        with closing(frames), bar:
            for pictures in bar.track(frames, total, description="Filming"):
                video.add(mosaic(pictures))
    finally:
        video.close()
        if video.frames:
            echo(f"Recorded {video.frames:,}{f' of {total:,}' if total else ''} {unit}.", err=True)
            print(output)
