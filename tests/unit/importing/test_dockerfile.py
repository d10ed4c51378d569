"""Dockerfiles on a made-up base that has Debian 12 and Python 3.11."""

import pytest

from support import importing, moving
from support.server import FileServer
from verlforge.audit.files import Files
from verlforge.core.errors import UserError
from verlforge.importing.system import System

SECRET = "hunter2hunter2"


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    def run(lines, *words, files=(), base=importing.DEBIAN, settings=None, start="FROM base:1\n"):
        importing.write(tmp_path / "base", base)
        system = System("base:1", {"config": settings}, Files([tmp_path / "base"]))
        monkeypatch.setattr(System, "pulled", lambda *_: system)
        monkeypatch.setenv("NETRC", str(tmp_path / "work/netrc"))
        importing.write(tmp_path / "work", {"Dockerfile": start + lines, **dict(files)})
        return importing.run_import(tmp_path / "work", monkeypatch, capsys, ["Dockerfile", *words])

    return run


def test_the_base_tells_the_suite_and_the_python(imported):
    result = imported(
        "RUN apt-get update && apt-get -qy install --no-install-recommends git\nRUN pip install ray"
    )
    assert result.keys == {
        "format": 1,
        "vendor": "cpu",
        "base": {"image": "base:1", "python": "/usr/local/bin/python3.11"},
        "python": "3.11",
        "apt": {"suites": ["bookworm"]},
        "debs": ["git"],
        "wheels": ["ray"],
    }
    assert "Dockerfile:2: apt-get update" in result.not_needed and not result.to_do
    assert result.definition().stack.python_version == "3.11"


def test_a_base_with_no_python_gets_condas_in_the_version_of_its_debs(imported):
    base = {"etc/os-release": 'ID=ubuntu\nVERSION_CODENAME="jammy"\n'}
    keys = imported(
        "RUN apt install python3-pip && pip3 install six\nENV PATH=/bin", base=base
    ).keys
    assert (keys["python"], keys["base"]) == ("3.10", {"image": "base:1"})
    assert (keys["apt"]["distribution"], keys["apt"]["suites"][0]) == ("ubuntu", "jammy")
    assert keys["env"] == {"PATH": "${PYTHON_PREFIX}/bin:/bin"}


def test_a_base_that_is_not_read_is_guessed_from_its_name(imported):
    lines = 'ENV TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX"\nRUN apt-get install git'
    result = imported(lines, "--offline", start="FROM nvidia/cuda:12.8.0-devel-ubuntu24.04\n")
    assert (result.keys["vendor"], result.keys["architectures"]) == ("cuda", ["sm_80", "sm_90"])
    assert result.keys["apt"]["suites"][0] == "noble" and "guessed" in result.to_do


def test_a_base_that_is_not_read_has_the_usual_folders(imported):
    lines = "COPY f /usr/local/bin\nCOPY --from=other /a /bin/\nRUN chsh -s /bin/bash"
    result = imported(lines, "--offline", files={"f": ""}, start="FROM team:python3.11\n")
    assert result.keys["copy"] == {"/usr/local/bin/f": "//:f"}
    assert (result.keys["run"], result.keys["python"]) == (["chsh -s /bin/bash"], "3.11")
    assert "The base was not read" in result.differs


def test_an_activation_and_an_unquoted_limit_are_listed_as_differences(imported):
    differs = imported("RUN conda activate x && pip install a>=1").differs
    assert "conda activate x It is left out" in differs and "takes >=1 for a redirection" in differs


def test_the_architectures_tell_the_vendor(imported):
    keys = imported("ARG TORCH_CUDA_ARCH_LIST=8.0").keys
    assert (keys["vendor"], keys["architectures"]) == ("cuda", ["sm_80"])


def test_each_deb_line_is_read_and_a_mirror_gets_no_other_key(imported):
    lines = """ADD https://keys.example/k /etc/apt/keyrings/k
RUN { echo deb https://apt.example/x a b; echo deb https://near.example/debian c main; } \\
 > /etc/apt/sources.list"""
    result = imported(lines)
    [(name, entry)] = result.keys["apt"]["repositories"].items()
    assert (name, entry["components"]) == ("x", ["b"])
    assert "near.example/debian c main Unless it only mirrors" in result.to_do


def test_arguments_stages_and_settings(imported):
    lines = """\
ARG TAG=1
FROM base:${TAG} AS Common
ARG TAG MODE=slow
ENV A="x y" B=$A PATH=/opt/bin:$PATH
ENV OLD form with  spaces
CMD ["dropped"]
FROM other:1 AS unused
FROM common AS last
ENV C=${MODE}-${TAG}-${NONE:-d}-$INHERITED D='$A ${A} $NONE'
LABEL "a b"=c empty=""
WORKDIR /a
WORKDIR b
EXPOSE 80 53/udp
VOLUME ["/data"]
STOPSIGNAL SIGINT
USER 1:2
ENTRYPOINT exec serve $A
FROM last
USER ignored
"""
    settings = {"Env": ["INHERITED=i", "PATH=/usr/local/bin:/bin"]}
    result = imported(lines, "--target=last", "--build-arg=MODE=fast", start="", settings=settings)
    assert result.keys["env"] == {
        "A": "x y",
        "B": "",
        "PATH": "/opt/bin:${PATH}",
        "OLD": "form with  spaces",
        "C": "fast-1-d-i",
        "D": "$$A $${A} $NONE",
    }
    assert {
        key: result.keys.get(key) for key in ("workdir", "user", "entrypoint", "cmd", "run")
    } == {
        "workdir": "/a/b",
        "user": "1:2",
        "entrypoint": ["/bin/sh", "-c", "exec serve $A"],
        "cmd": None,
        "run": None,
    }
    stack = result.definition().stack
    assert (stack.expose, stack.volumes, stack.stop_signal) == (
        ["80", "53/udp"],
        ["/data"],
        "SIGINT",
    )
    assert (
        stack.labels == {"a b": "c", "empty": ""} and "Dockerfile:7: FROM other" in result.differs
    )


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("pip install a==1 && pip install a==2", {"wheels": ["a==2"]}),
        ("pip install 'a[x]==1'; python3 -m pip install a", {"wheels": ["a[x]==1"]}),
        ("pip install a==1 && pip install -U a", {"wheels": ["a"]}),
        (
            "pip install --resume-retries 9 --no-deps A_b",
            {"wheels": ["a-b"], "without_requirements": ["a-b"]},
        ),
        ("pip install a b && pip uninstall -y a || true", {"wheels": ["b"], "exclude": ["a"]}),
        (
            "pip uninstall -y six",
            {"exclude": ["six"], "run": ["/usr/local/bin/python3.11 -m pip uninstall -y six"]},
        ),
        ("pip uninstall -y six && pip install six==2", {"wheels": ["six==2"]}),
        ("pip install a>=1 b", {"wheels": ["a", "b"]}),
        ("source activate x && conda activate x && rm -r /var/lib/apt/lists* && ccache -s", {}),
        ("pushd /tmp && popd && cd /opt && cd - && pip install ./p", {"native": ["//p"]}),
        (
            "git clone https://git.example/a && cd a/python && pip install . && cd ../.. && ls",
            {
                "wheels": ["a @ git+https://git.example/a#subdirectory=python"],
                "run": ["cd /app && ls"],
            },
        ),
        ('V="a b" && sudo -E uv pip install --system $V > /dev/null', {"wheels": ["a", "b"]}),
        (
            "pip install -r r.txt && pip install a==2",
            {"requirements": ["//:r.txt"], "wheels": ["a==2"], "overrides": ["a==2"]},
        ),
        ("pip install -c r.txt b", {"wheels": ["b"], "constraints": ["a==1"]}),
        ("cd p && pip install -e .", {"native": ["//p"]}),
        ("cd p && uv sync --frozen", {"requirements": ["//p/pyproject.toml"], "native": ["//p"]}),
        (
            "git clone https://git.example/Tool.git && cd Tool && git checkout v2 && pip install .",
            {"wheels": ["tool @ git+https://git.example/Tool.git@v2"]},
        ),
        (
            "touch a && pip install b && touch c; touch d",
            {"wheels": ["b"], "run": ["touch a && touch c\ntouch d"]},
        ),
        ('["pip", "install", "a>=1"]', {"wheels": ["a>=1"]}),
        (
            "<<END\nset -e\npip install a\n\ntouch b\nEND",
            {"wheels": ["a"], "run": ["set -e\ntouch b"]},
        ),
        (
            "pip install a && cat <<E > f\nFROM x\nE",
            {"wheels": ["a"], "run": ["true && cat <<E > f\nFROM x\nE"]},
        ),
    ],
)
def test_commands_become_keys(imported, commands, expected):
    files = {"r.txt": "a==1\n", "p/pyproject.toml": moving.pyproject("p")}
    words = ["--offline"] * ("git clone" in commands)
    result = imported(f"WORKDIR /app\nCOPY . .\nRUN {commands}", *words, files=files)
    others = ("format", "vendor", "base", "python", "copy", "workdir")
    assert {key: value for key, value in result.keys.items() if key not in others} == expected
    result.definition()


def test_a_step_keeps_its_user_folder_shell_and_variables(imported):
    lines = (
        'ARG A=1\nENV B=2\nUSER app\nSHELL ["bash", "-c"]\nRUN make\nUSER 0\nENV B=3\nWORKDIR /x'
    )
    step = {"command": ["bash", "-c", "make"], "user": "app", "workdir": "/"}
    assert imported(lines).keys["run"] == [step | {"env": {"A": "1", "B": "2"}}]


def test_steps_still_work_when_the_copies_come_first(imported):
    lines = "RUN mkdir /app && useradd -m app && chown app /app\nCOPY f /app\nCOPY f /home/app/"
    result = imported(lines, files={"f": ""})
    assert result.keys["run"] == [
        "mkdir -p /app && useradd -m app && chown app /app",
        "chown app: /home/app",
    ]
    assert list(result.keys["copy"]) == ["/app/f", "/home/app/f"] and not result.to_do


def test_copies_follow_dockerignore_and_later_files_win(imported):
    files = dict.fromkeys(["a/x", "a/y", "a/big/z", "b/y", "b/w", "one.txt", "two.txt"], "")
    files[".dockerignore"] = "\ufeff# A comment\r\n/a/big/\r\n**/*.log\r\ntwo.txt\r\n"
    lines = "COPY a /d\nCOPY --chown=1:1 b /d\nCOPY --chmod=600 *.txt /e/\nCOPY <<E /f\n$PATH\nE"
    keys = imported(lines, files=files, settings={"Env": ["PATH=/usr/local/bin"]}).keys
    assert keys["copy"] == {
        "/d": {"source": "//a", "exclude": ["big", "**/*.log", "y"]},
        "/d/w": {"source": "//b/w", "owner": "1:1"},
        "/d/y": {"source": "//b/y", "owner": "1:1"},
        "/e/one.txt": {"source": "//:one.txt", "mode": "600"},
    }
    assert keys["files"] == {"/f": "/usr/local/bin\n"}


def test_a_copy_of_everything_takes_the_place_of_earlier_ones(imported):
    result = imported(
        "COPY r.txt /app/\nCOPY p /app/p\nCOPY . /app", files={"r.txt": "", "p/f": ""}
    )
    assert result.keys["copy"] == {"/app": "//"}
    result.definition()


def test_a_repository_gets_its_key_and_priority(imported):
    lines = """RUN curl -s https://apt.example/key | gpg --dearmor > /etc/apt/keyrings/k.gpg \\
 && echo "deb [arch=$(dpkg --print-architecture)] https://apt.example/gpu jammy main" | tee /etc/apt/sources.list.d/a.list \\
 && printf 'Package: *\\nPin: origin apt.example\\nPin-Priority: 600' > /etc/apt/preferences.d/a"""  # noqa: E501
    result = imported(lines)
    entry = {"url": "https://apt.example/gpu", "suite": "jammy", "key": "https://apt.example/key"}
    assert result.keys["apt"]["repositories"] == {"gpu": entry | {"priority": 600}}
    assert "run" not in result.keys and not result.to_do


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("RUN curl -O https://files.example/a.tgz && tar xf a.tgz", "no network"),
        ("RUN if true; then pip install a; fi", "under `wheels`"),
        ("RUN pip install $(cat list)", "under `wheels`"),
        ("RUN V=$(cat version) && pip install a==$V", "under `wheels`"),
        ("RUN export CUDA=1 && pip install a", "without CUDA"),
        ("RUN pip install --no-binary :all: a", "native package"),
        ("RUN pip install -r absent.txt", "No COPY brings /absent.txt"),
        ("RUN conda install a", "under `conda`"),
        ("RUN apt-get install ./a.deb", "no file or pattern"),
        ("RUN git clone https://git.example/a", "source.git"),
        ("RUN git clone https://git.example/a && sed -i 1d a/f", "recipe of a native package"),
        ("RUN sudo touch /f", "sudo fails in a step"),
        ("RUN echo hello | gosu app cat", "gosu fails in a step"),
        ("RUN python setup.py bdist_wheel", "under `native`"),
        ("RUN wget https://files.example/a-1-py3-none-any.whl", "NAME @ URL"),
        ("RUN curl https://files.example/get-pip.py | python", "needs no installer"),
        ("RUN pip uninstall -y a && pip install b", "pip put it back"),
        ("RUN pip install a && pip uninstall -y a", "pip kept what it requires"),
        ("RUN wget https://files.example/a && mv a /b\nRUN make -C /b", "/b from Dockerfile:2"),
        ("COPY --from=other /a /b", "one stage"),
        ("COPY absent /b", "--context"),
        ("ADD https://files.example/a /b", "source.url"),
        ("HEALTHCHECK CMD true", "probe"),
        ("ONBUILD RUN true", "each Dockerfile"),
    ],
)
def test_what_is_not_translated_is_listed_with_its_line(imported, line, advice):
    result = imported(line)
    assert "Dockerfile:2: " in result.to_do and advice in result.to_do
    assert "#   Dockerfile:2: " in result.text and "run" not in result.keys


def test_a_step_that_would_now_change_a_later_copy_is_listed(imported):
    result = imported("RUN rm -rf /app\nCOPY f /app/", files={"f": ""})
    assert "Dockerfile:3: COPY f /app/" in result.to_do and "Dockerfile:2 now sees" in result.to_do


def test_a_value_that_a_stack_refuses_is_listed(imported):
    assert "is not a port" in imported("EXPOSE http").to_do


@pytest.mark.parametrize(
    "lines",
    [
        "RUN pip install -i https://me:SECRET@index.example/simple a",
        "RUN pip install -i https://me:SECRET/x@index.example/simple a",
        "RUN pip install git+https://SECRET@git.example/a",
        "RUN pip install https://files.example/a-1-py3-none-any.whl?token=SECRET",
        "ARG X=SECRET\nRUN pip install -i https://me:$X@index.example/simple a && make",
        "ARG GIVEN_TOKEN\nENV COPY=$GIVEN_TOKEN\nLABEL a=$GIVEN_TOKEN\nRUN make $GIVEN_TOKEN",
        "ENV HF_TOKEN=SECRET PIP_EXTRA_INDEX_URL=https://me:SECRET@index.example\nRUN make",
        "ENV DB_PASSWORD SECRET",
        "RUN export API_KEY=SECRET && make",
        "RUN curl -u me:SECRET https://files.example/a",
        "RUN curl -H 'Authorization: Bearer SECRET' https://files.example/a",
        "RUN echo root:SECRET | chpasswd",
        "RUN echo 'machine a login b password SECRET' > /root/.netrc",
        "RUN cat <<E > /root/.netrc\nmachine a\npassword SECRET\nE",
        "RUN tool login --token SECRET",
        "RUN git clone https://me:SECRET@git.example/a && pip install ./a",
        "RUN echo deb https://me:SECRET@apt.example a b > /etc/apt/sources.list",
        "COPY <<E /etc/pip.conf\nindex-url = https://me:SECRET@index.example\nE\nRUN pip install a",
        'CMD ["serve", "--password", "SECRET"]',
        "HEALTHCHECK CMD curl https://me:SECRET@localhost",
    ],
)
def test_a_password_reaches_neither_the_stack_nor_the_output(imported, lines):
    result = imported(
        lines.replace("SECRET", SECRET), "--offline", f"--build-arg=GIVEN_TOKEN={SECRET}"
    )
    assert SECRET not in result.text + result.output
    assert "***" not in str(result.keys)


def test_ordinary_variables_are_not_taken_for_passwords(imported):
    env = {"TOKENIZERS_PARALLELISM": "no", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "GPG_KEY": "AB"}
    env |= {"MAX_TOKENS": "512", "BYPASS": "all"}
    assert imported("ENV " + " ".join(map("=".join, env.items()))).keys["env"] == env


@pytest.mark.parametrize(("has_login", "default"), [(True, ""), (True, "=old"), (False, "")])
def test_a_private_index_is_asked_for_its_packages(imported, server, tmp_path, has_login, default):
    with FileServer() as public:
        moving.publish(tmp_path, public, server)
    files = {"r.txt": "corp-metrics\nplain\n"}
    files["netrc"] = f"machine 127.0.0.1 login ci password {moving.PASSWORD}" * has_login
    url = server.url.replace("://", "://ci:$P@")
    lines = f"ARG P{default}\nCOPY r.txt /\nRUN pip install -r r.txt --extra-index-url {url}/simple"
    result = imported(lines, files=files)
    [index] = result.definition().stack.indexes.values()
    assert index.url == f"{server.url}/simple"
    if has_login:
        assert index.packages == ["corp-core", "corp-metrics"] and not result.to_do
    else:
        assert "HTTP 401" in result.to_do and "machine 127.0.0.1" in result.to_do


def test_an_index_that_mirrors_pypi_gets_every_package(imported, server):
    server.publish("pip-1-py3-none-any.whl", b"")
    [index] = (
        imported(f"ENV PIP_INDEX_URL={server.url}/simple\nRUN pip install a")
        .keys["indexes"]
        .values()
    )
    assert index["packages"] == ["*"]


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("RUN a\n  && b", "Dockerfile:3: this line does not start"),
        ("RUN <<END\nnever", "Dockerfile:2: this here-document has no end"),
        ("RUN echo 'open", "Dockerfile:2: this RUN cannot be read"),
        ("ENV A", "Dockerfile:2: this ENV cannot be read"),
        ("COPY one", "Dockerfile:2: this COPY cannot be read"),
        ("ENV A=xx\n" + "ENV A=$A$A\n" * 40, "grows to more than"),
        ("FROM $NONE", "Dockerfile:2: '' is not an image"),
    ],
)
def test_a_bad_dockerfile_is_an_error_and_writes_nothing(imported, tmp_path, lines, problem):
    with pytest.raises(UserError, match=problem):
        imported(lines)
    assert not (tmp_path / "work/images").exists()


def test_a_file_keeps_a_mode_that_no_usual_umask_explains(imported, tmp_path):
    (tmp_path / "work/c").mkdir(parents=True)
    for name, mode in {"c/key": 0o600, "c/shared": 0o664, "c/tool": 0o755, "own": 0o700}.items():
        (tmp_path / "work" / name).touch()
        (tmp_path / "work" / name).chmod(mode)
    assert imported("COPY c /c\nCOPY own /").keys["copy"] == {
        "/c": "//c",
        "/c/key": {"source": "//c/key", "mode": "600"},
        "/own": {"source": "//:own", "mode": "700"},
    }
