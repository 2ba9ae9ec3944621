"""Real package managers behind the proxy. An agent adds a first dependency, or one more."""

import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

import pytest

from agents.installs import install, try_setup
from agents.proof.verdict import Proof
from agents.recipe import Recipe
from agents.sandbox import SandboxOptions, variables
from tests.support.bare import Bare
from tests.support.hosts import Host
from tests.support.repo import Repo
from tests.support.servers import require, require_registry

PYPROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = [%s]
[tool.poetry]
package-mode = false
"""
PYTHON = ("pyproject.toml", PYPROJECT % "", PYPROJECT % '"mdurl"', "python -c 'import mdurl'")
NODE = ("package.json", "{}", '{"dependencies": {"ms": "2"}}', "node -e 'require(`ms`)'")
WITH_A_REGISTRY = {
    "pip": (
        "python3 -m venv .venv && .venv/bin/pip install -r r.txt",
        "r.txt",
        "",
        "mdurl",
        PYTHON[3],
    ),
    "uv": ("uv sync", *PYTHON),
    "poetry": ("export POETRY_VIRTUALENVS_IN_PROJECT=true; poetry lock && poetry install", *PYTHON),
    "npm": ("npm install", *NODE),
    "pnpm": ("pnpm install --no-frozen-lockfile", *NODE),
    "yarn": ("yarn install", *NODE),
}


@pytest.fixture
def adds(repo, tmp_path, sandbox):
    def dependency(setup, files, changed, test, env=(), read=()):
        repo.commit(files)
        bare = Bare(repo, tmp_path / "home").check_out()
        options = SandboxOptions(read=read, env=(*variables.for_installs(), *env))
        prover = bare.prover(test)
        prover.recipe = recipe = Recipe(test, setup, sandbox=options)
        sandbox = bare.sandbox(read=read, env=options.env)
        install(recipe, sandbox, bare.workspace.tree_of(bare.base))
        Repo.at(bare.worktree.path).write(changed)
        ran = try_setup(recipe, sandbox)
        assert ran.status == 0, ran.output
        proof = prover.prove(bare.worktree.snapshot(), bare.base)
        assert isinstance(proof, Proof), proof.message
        assert [finding.items for finding in proof.findings if finding.name == "hosts"] == []

    return dependency


@pytest.mark.parametrize("manager", WITH_A_REGISTRY)
def test_a_first_dependency_comes_from_the_real_registry_with_no_setting(adds, manager):
    require(manager, "make, and run: make installers")
    require_registry()
    setup, manifest, before, after, test = WITH_A_REGISTRY[manager]
    adds(setup, {manifest: before, ".gitignore": ".venv\nnode_modules\n"}, {manifest: after}, test)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Behind TLS, with a company's own certificate."""
    (tmp_path / "index").mkdir()
    with Host(tmp_path / "index") as host:
        for name in ("SSL_CERT_FILE", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"):
            monkeypatch.setenv(name, str(host.certificate))
        yield host


def test_go(adds, index, monkeypatch):
    require("go", "golang-go")
    for name in ("index.example/a", "index.example/b"):
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
            files.writestr(f"{name}@v1.0.0/go.mod", f"module {name}\n")
        index.files[f"/{name}/@v/v1.0.0.zip"] = archive.getvalue()
        index.files[f"/{name}/@v/v1.0.0.mod"] = f"module {name}\n".encode()
        index.files[f"/{name}/@v/v1.0.0.info"] = b'{"Version": "v1.0.0"}'
    monkeypatch.setenv("GOPROXY", index.url)
    monkeypatch.setenv("GOSUMDB", "off")
    manifest = "module shop\ngo 1.19\nrequire index.example/a v1.0.0\n"
    changed = {"go.mod": f"{manifest}require index.example/b v1.0.0\n"}
    adds("go mod download", {"go.mod": manifest}, changed, "ls ~/go/pkg/mod/index.example/b@*")


def test_cargo(adds, index):
    require("cargo", "cargo")
    package = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as files:
        for name, text in {"Cargo.toml": package.format("itoa"), "src/lib.rs": ""}.items():
            member = tarfile.TarInfo(f"itoa-1.0.0/{name}")
            member.size = len(text)
            files.addfile(member, io.BytesIO(text.encode()))
    crate = {"name": "itoa", "vers": "1.0.0", "deps": [], "features": {}}
    crate["cksum"] = hashlib.sha256(archive.getvalue()).hexdigest()
    index.files["/config.json"] = json.dumps({"dl": index.url}).encode()
    index.files["/it/oa/itoa"] = json.dumps(crate).encode()
    index.files["/itoa/1.0.0/download"] = archive.getvalue()
    mirror = f'[source.crates-io]\nreplace-with = "a"\n[source.a]\nregistry = "sparse+{index.url}/"'
    manifest = package.format("shop")
    files = {"Cargo.toml": manifest, "src/lib.rs": "", ".cargo/config.toml": mirror}
    changed = {"Cargo.toml": f'{manifest}[dependencies]\nitoa = "1"\n'}
    adds("cargo fetch", files, changed, "ls ~/.cargo/registry/cache/*/itoa-1.0.0.crate")


def test_maven(adds, index, monkeypatch):
    require("mvn", "maven")
    store = index.folder / "trusted.jks"
    trust = ["-importcert", "-noprompt", "-storetype", "JKS", "-storepass", "changeit"]
    keytool = [require("keytool", "maven"), *trust, "-file", index.certificate, "-keystore", store]
    subprocess.run(keytool, check=True, capture_output=True)
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Djavax.net.ssl.trustStore={store}")
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    names = "<groupId>acme</groupId><artifactId>{}</artifactId><version>1</version>"
    source = f"<repositories><repository><id>central</id><url>{index.url}</url></repository>"
    poms = {}
    for name in "ab":
        index.files[f"/acme/{name}/1/{name}-1.pom"] = pom.format(names.format(name)).encode()
        parent = f"<parent>{names.format(name)}</parent>"
        poms[name] = {"pom.xml": pom.format(f"{parent}{names.format('c')}{source}</repositories>")}
    test, env = "ls ~/.m2/repository/acme/b/1/b-1.pom", ["JAVA_TOOL_OPTIONS"]
    adds("mvn -B -f pom.xml validate", poms["a"], poms["b"], test, env, read=(str(store),))


def test_git_over_https(adds, index, repo):
    for name in "ab":
        repo.git("clone", "-q", "--bare", ".", index.folder / f"{name}.git")
    setup = f"for it in $(cat needs); do rm -rf ~/$it; git clone {index.url}/$it.git ~/$it; done"
    adds(setup, {"needs": "a"}, {"needs": "a b"}, "ls ~/b/README.md")


def test_pnpm_keeps_its_store_out_of_the_worktree_and_npm_has_nothing_to_warn_of(bare):
    require("pnpm", "make, and run: make installers")
    output = bare.sandbox().run("pnpm store path; npm config get fund", 60).output
    store, npm = output.splitlines()
    assert (store.startswith(f"{bare.worktree.home}/.pnpm-store"), npm) == (True, "true")
