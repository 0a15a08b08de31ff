import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path, request, monkeypatch):
    if any("DATABASE_URL" in block for block in EXAMPLES[page]):
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    program = tmp_path / "example.py"
    program.write_text("\n".join(EXAMPLES[page]), "utf-8")
    subprocess.run([sys.executable, "-W", "error", program], cwd=tmp_path, check=True)
