"""The page's own files, as the service gives them."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "analytics" / "page"


async def test_the_page_names_every_module_so_that_all_load_at_once(http):
    index = await (await http.get("/")).text()
    named = re.findall(r'rel="modulepreload" href="static/(.*?)"', index)
    modules = [path.relative_to(PAGE).as_posix() for path in PAGE.rglob("*.js")]
    modules.remove("vendor/plotly-cartesian.min.js")  # no module, and only for views that draw
    assert sorted(named) == sorted([*modules, "parameters.js"])
