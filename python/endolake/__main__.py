"""`python -m endolake` is the command, for where pip's scripts are not on the PATH."""

import os
import sys

from ._program import environment, find_program

os.execve(find_program(), ["endolake", *sys.argv[1:]], environment())
