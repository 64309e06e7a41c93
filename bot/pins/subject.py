"""The names that mean the dependency, as opposed to projects that are named after it."""

from __future__ import annotations

import re

from bot.config import Dependency
from pipelines.revision import Revision

WEEKLY_SUFFIX = "-weekly"
_COPY_WORDS = {"clone", "copy", "fork", "git", "internal", "mirror", "repo", "src", "upstream"}
_LOCAL_WORDS = _COPY_WORDS | {"archive", "com", "dep", "ext", "external", "github", "lib", "source"}


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def _address(url: str) -> str:
    """A repository's URL without what differs between its https, ssh and file spellings."""
    bare = re.sub(r"^(?:[\w+]+://)?(?:[^/@]*@)?", "", url.lower()).replace(":", "/")
    return bare.rstrip("/").removesuffix(".git").rstrip("/")


class Subject:
    def __init__(self, dependency: Dependency) -> None:
        package = normalised(dependency.package)
        self.package = package.removesuffix(WEEKLY_SUFFIX)
        self.weekly = self.package + WEEKLY_SUFFIX
        self.packages = {package, self.weekly}
        self.names = {self.package, normalised(dependency.name)}
        self.patterns = dependency.patterns
        self._upstream = _address(dependency.upstream) if dependency.upstream else None
        spellings = sorted(self.packages, key=len, reverse=True)
        any_spelling = "|".join("[-_.]".join(map(re.escape, s.split("-"))) for s in spellings)
        # Matches the package as the group `name`, and never a part of a longer name.
        self.package_pattern = rf"(?<![\w./$@-])(?P<name>(?i:{any_spelling}))(?![\w.-])"
        stem = re.escape(self.package)
        # Other projects' names: onnxruntime, onnx-ir, skl2onnx.
        self.namesake = re.compile(
            rf"{stem}(?:[a-z]|-(?!weekly|v?\d)[a-z]|[_ ]runtime)|[a-z0-9]{stem}", re.IGNORECASE
        )
        # A file without any of these cannot be about the dependency.
        self.needles = {max(name.split("-"), key=len) for name in self.names}
        if self._upstream:
            self.needles.add(self._upstream.rpartition("/")[2])

    def package_for(self, target: Revision) -> str:
        return self.weekly if target.kind == "weekly" else self.package

    def is_in(self, *texts: str) -> bool:
        """Whether these texts could be about the dependency at all."""
        return any(needle in text.lower() for text in texts for needle in self.needles)

    def is_named(self, name: str) -> bool:
        return normalised(name) in self.names

    def is_named_with(self, text: str, extras: set[str]) -> bool:
        """Whether the text is the name plus nothing but these words, as in ONNX_GIT_TAG."""
        found = words(text)
        return any(
            set(parts := words(name)) <= set(found) <= extras.union(parts) for name in self.names
        )

    def is_repository(self, url: str) -> bool:
        address = _address(url)
        return address == self._upstream or self.is_named(address.rpartition("/")[2])

    def is_other_repository(self, url: str) -> bool:
        """Whether it is a namesake, such as onnx-tensorrt, whatever it is called locally."""
        parent, _, last = _address(url).rpartition("/")
        if self.is_repository(url) or self.is_named_with(last, _COPY_WORDS):
            return False
        return any(
            name in normalised(last) or parent == f"github.com/{name}" for name in self.names
        )

    def is_meant(self, local_name: str, url: str) -> bool:
        """Whether something called `local_name` that comes from `url` is the dependency."""
        named = self.is_named_with(local_name, _LOCAL_WORDS)
        return self.is_repository(url) or (named and not self.is_other_repository(url))
