"""Stand-ins that the tests of verification use, in a module that worker processes can import."""

import os

from envserver.engines import base
from envserver.engines.native import NativeEngine
from envserver.verify.trial import Result

FAULTY_FRAME = 40


class Faulty:
    """The native engine behind copies of its arrays, with one thing wrong on one frame."""

    def __init__(self, consoles, sticky, wrong, capturing):
        self.real = NativeEngine(consoles, sticky)
        self.wrong, self.capturing, self.due = wrong, capturing, False
        self.arrays = {"ram": (0, 127), "frames": (0, 83, 83), "status": (0, wrong)}
        for name in self.arrays:
            setattr(self, name, getattr(self.real, name).copy())

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.real, name)(*arguments)
            self.due = name == "run" and arguments[-1] == self.capturing
            self.due &= self.real.status[0, base.EPISODE_FRAME] == FAULTY_FRAME
            for array, index in self.arrays.items():
                getattr(self, array)[...] = getattr(self.real, array)
                if self.due and array == ("status" if type(self.wrong) is int else self.wrong):
                    getattr(self, array)[index] ^= 1
            return result

        return call

    def picture(self, index, slot):
        picture = self.real.picture(index, slot)
        picture[209, 159] ^= bool(self.due and self.wrong == slot.name)
        return picture


def report_switch(trial, progress):
    """A check whose count of frames is the worker's ENVSERVER_PORTABLE."""
    return Result(trial, int(os.environ.get("ENVSERVER_PORTABLE", 0)), 0, None)
