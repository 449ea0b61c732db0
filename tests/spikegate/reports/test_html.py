"""report.html, as a browser renders it."""

import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import spikegate
from quant import golden
from quant.ir.network import QuantizationError
from quant.ir.samples import Samples
from tests.networks import make_sensing_network

MARKUP_NAME = "</title></td><script>document.title=1</script><img src=//x>{{ 1 }} $a$ */ \"'&amp;ü"
# Loads the report in a frame, and writes the rendered contents into this page's body as JSON.
VIEWER = """<iframe src="report.html" width="500" onload="
  const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
  const pixels = image => {
    const size = [image.naturalWidth, image.naturalHeight];
    const context = new OffscreenCanvas(...size).getContext('2d');
    context.drawImage(image, 0, 0);
    return [...context.getImageData(0, 0, ...size).data].filter((_, n) => n % 4 == 0);
  };
  document.body.textContent = JSON.stringify({
    title: page.title,
    labels: all('.label').map(cell => cell.textContent),
    boxes: all('.pipeline b').map(box => box.innerText),
    sections: Object.fromEntries(all('section').map(node => [node.id, node.innerText])),
    rasters: all('img').map(image => pixels(image).map(red => red < 128)),
    externalCount: all('script, link, [href], [src]:not([src^=data])').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture
def built_case(fake_fpga_tools, tmp_path):
    network = make_sensing_network()
    network = replace(
        network,
        about=replace(
            network.about,
            source=MARKUP_NAME,
            labels=(MARKUP_NAME, "b", "c"),
            assumed={MARKUP_NAME: MARKUP_NAME},
        ),
        layers=(replace(network.layers[0], name=MARKUP_NAME), *network.layers[1:]),
        distance=QuantizationError(MARKUP_NAME, 8, 5, 1.0, 0.37, 0.9912),
    )
    codes = np.random.default_rng(0).integers(0, 256, (1, *network.layout.shape))
    spikegate.build(network, "ulx3s", tmp_path, samples=Samples(MARKUP_NAME, codes), verify=False)
    return network, codes


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_page_renders_in_browser(built_case, tmp_path):
    network, codes = built_case
    viewer = tmp_path / "viewer.html"
    viewer.write_text(VIEWER)
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    options += ["--disable-background-networking", f"--user-data-dir={tmp_path / 'profile'}"]
    process = subprocess.run(
        ["chromium", *options, viewer.as_uri()], capture_output=True, timeout=200
    )
    rendered = json.loads(
        html.unescape(re.search("<body>(.*)</body>", process.stdout.decode(), re.S)[1])
    )

    assert rendered["title"] == f"{MARKUP_NAME}: spikegate report" and rendered["labels"] == [
        MARKUP_NAME,
        "b",
        "c",
    ]
    assert rendered["boxes"] == ["sample", MARKUP_NAME, "hidden", "out", "class"]
    assert (rendered["externalCount"], rendered["overflow"]) == (0, 0)
    spikes = golden.run(network, codes, spikes=True).spikes
    assert rendered["rasters"] == [
        layer.reshape(-1, layer.shape[-1]).T.ravel().tolist() for layer in spikes
    ]
    for section, text in {
        "latency": f"{MARKUP_NAME}\t64\t64",
        "area": "dense0\t1\t2\t3",
        "timing": "<a>\t1.00",
        "quantization": "0.37\t0.50",
        "verified": "not verified",
    }.items():
        assert text in rendered["sections"][section]


def test_user_supplied_names_are_absent_from_verilog(built_case, tmp_path):
    spikegate.write_ip(built_case[0], tmp_path, verify=False)
    texts = [path.read_text() for path in tmp_path.glob("*.v")]
    assert len(texts) == 3 and not any("script" in text for text in texts)
