"""What a power cut leaves of a folder, if the disk keeps no more than POSIX promises."""

import contextlib
import itertools
import os
from pathlib import Path


class Disk:
    def __init__(self, root, results):
        self.root = Path(root)
        self.results = Path(results)
        # By inode: a file's bytes, or a folder's entries.
        self.synced = {}
        self.pinned = {}
        self.seen = []
        self.numbers = itertools.count()
        self.sync_all()

    def inode(self, path):
        """Held open, so that its number is not given to another file."""
        number = os.stat(path).st_ino
        if number not in self.pinned:
            self.pinned[number] = os.open(path, os.O_PATH)
        return number

    def entries(self, folder):
        found = {}
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                found[entry.name] = self.inode(entry.path), entry.is_dir()
        return found

    def sync(self, path):
        path = Path(path)
        self.synced[self.inode(path)] = self.entries(path) if path.is_dir() else path.read_bytes()

    def sync_all(self):
        for path in [self.root, *self.root.rglob("*")]:
            self.sync(path)

    def tree(self, inode, names_survive):
        entries = (
            self.entries(f"/proc/self/fd/{self.pinned[inode]}")
            if names_survive
            else self.synced.get(inode, {})
        )
        return {
            name: self.tree(child, names_survive) if is_folder else self.synced.get(child, b"")
            for name, (child, is_folder) in entries.items()
        }

    def keep_what_a_cut_would_leave(self, name=None):
        """A journal may also have kept every name, and still none of the unsynced bytes."""
        for kind in ("synced", "named"):
            tree = self.tree(self.inode(self.root), names_survive=kind == "named")
            if name or tree not in self.seen:
                self.seen.append(tree)
                write_tree(tree, self.results / f"{name or f'{next(self.numbers):04}'}-{kind}")


def write_tree(tree, folder):
    folder.mkdir(parents=True)
    for name, content in tree.items():
        if isinstance(content, dict):
            write_tree(content, folder / name)
        else:
            (folder / name).write_bytes(content)
