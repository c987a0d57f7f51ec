"""Exits 0 if the agent printed the right price, and 1 if it did not."""

import os
import sys
from pathlib import Path

number = int(os.environ["TURNSCOPE_TASK_ID"].removeprefix("item-"))
answer = Path(os.environ["TURNSCOPE_OUTPUT_FILE"]).read_text().strip()
sys.exit(0 if answer == str(number * 7) else 1)
