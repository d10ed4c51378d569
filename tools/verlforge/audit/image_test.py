"""The test of a built image: IMAGE_DESCRIPTION SETTINGS_FILE."""

import sys
from pathlib import Path

from verlforge.audit.image import Image
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings
from verlforge.core.errors import run_main
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.store import Store


def main() -> int:
    settings, host = (
        AuditSettings.model_validate_json(Path(sys.argv[2]).read_text()),
        load_settings(),
    )
    output_base = [str(folder.parent) for folder in Path.cwd().parents if folder.name == "execroot"]
    with Store(host) as store:
        image = Image.built(BuiltImage.load(sys.argv[1]), store)
        report = audit(
            subject_of(image, settings, host_paths=[f"{host.cache_dir}/roots", *output_base])
        )
    print("\n".join(report.lines()).encode(errors="backslashreplace").decode())
    return int(bool(report.findings))


if __name__ == "__main__":
    run_main(main)
