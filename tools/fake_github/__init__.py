"""A stand-in for GitHub, over real HTTP, as strict as GitHub documents itself."""

from tools.fake_github.messages import Answer, Fault
from tools.fake_github.server import FakeGitHub

__all__ = ["Answer", "FakeGitHub", "Fault"]
