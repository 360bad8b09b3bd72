"""Spack's recipe for zshard. docs/spack.md says how to use it."""

from pathlib import Path
from typing import List

from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage

from spack.package import (
    EnvironmentModifications,
    Executable,
    conflicts,
    depends_on,
    license,
    resource,
    version,
)

# The recipe is part of the source tree that it builds.
CHECKOUT = Path(__file__).resolve().parents[6]

COMPONENT_PATH = "OMPI_MCA_opal_mca_base_component_path"
OPEN_MPI_FOLDER = "openmpi-source"
OPEN_MPI_URL = "https://download.open-mpi.org/release/open-mpi/v{series}/openmpi-{release}.tar.bz2"
# From Spack's recipe for Open MPI. A release that is missing here cannot be chosen.
OPEN_MPI_SHA256 = {
    "5.0.10": "0acecc4fc218e5debdbcb8a41d182c6b0f1d29393015ed763b2a91d5d7374cc6",
    "5.0.9": "dfb72762531170847af3e4a0f21d77d7b23cf36f67ce7ce9033659273677d80b",
    "5.0.8": "53131e1a57e7270f645707f8b0b65ba56048f5b5ac3f68faabed3eb0d710e449",
    "5.0.7": "119f2009936a403334d0df3c0d74d5595a32d99497f9b1d41e90019fee2fc2dd",
    "5.0.6": "bd4183fcbc43477c254799b429df1a6e576c042e74a2d2f8b37d537b2ff98157",
    "5.0.5": "6588d57c0a4bd299a24103f4e196051b29e8b55fbda49e11d5b3d32030a32776",
    "5.0.4": "64526852cdd88b2d30e022087c16ab3e03806c451b10cd691d5c1ac887d8ef9d",
    "5.0.3": "990582f206b3ab32e938aa31bbf07c639368e4405dca196fabe7f0f76eeda90b",
    "5.0.2": "ee46ad8eeee2c3ff70772160bff877cbf38c330a0bc3b3ddc811648b3396698f",
    "5.0.1": "e357043e65fd1b956a47d0dae6156a90cf0e378df759364936c1781f1a25ef80",
    "5.0.0": "9d845ca94bc1aeb445f83d98d238cd08f6ec7ad0f73b0f79ec1668dbfdacd613",
    "4.1.8": "466f68e3132a1dc02710cc2011fafced8336d98359fa2dae4dddcfd5719f12a9",
    "4.1.7": "54a33cb7ad81ff0976f15a6cc8003c3922f0f3d8ceed14e1813ef3603f22cd34",
    "4.1.6": "f740994485516deb63b5311af122c265179f5328a0d857a567b85db00b11e415",
    "4.1.5": "a640986bc257389dd379886fdae6264c8cfa56bc98b71ce3ae3dfbd8ce61dbe3",
    "4.1.4": "92912e175fd1234368c8730c03f4996fe5942e7479bb1d10059405e7f2b3930d",
    "4.1.3": "3d81d04c54efb55d3871a465ffb098d8d72c1f48ff1cbaf2580eb058567c0a3b",
    "4.1.2": "9b78c7cf7fc32131c5cf43dd2ab9740149d9d87cadb2e2189f02685749a6b527",
    "4.1.1": "e24f7a778bd11a71ad0c14587a7f5b00e68a71aa5623e2157bafee3d44c07cda",
    "4.1.0": "73866fb77090819b6a8c85cb8539638d37d6877455825b74e289d647a39fd5b5",
}


class Zshard(AutotoolsPackage, CudaPackage):
    """An Open MPI component for the collectives of sharded data-parallel training."""

    license("BSD-3-Clause")

    # With no branch named, git clones the commit that is checked out.
    version("0.1.0", git=CHECKOUT.as_uri())

    depends_on("c", type="build")
    # For nvcc, and for Open MPI's configure, which also needs Perl.
    depends_on("cxx", type="build")
    depends_on("perl", type="build")
    depends_on("autoconf@2.69:", type="build")
    depends_on("automake@1.14:", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("pkgconfig", type="build")

    # As a run dependency, it puts the mpirun that fits on PATH.
    depends_on("openmpi@" + ",".join(OPEN_MPI_SHA256), type=("build", "link", "run"))
    depends_on("ucx@1.13:")
    depends_on("hwloc@2")
    depends_on("xxhash@0.8:")
    depends_on("cuda@12:", when="+cuda")
    # Without it, GPU buffers cross hosts through host memory.
    depends_on("ucx+cuda", when="+cuda")

    for arch in CudaPackage.cuda_arch_values:
        if not arch.isdigit() or int(arch) < 70:
            conflicts(f"cuda_arch={arch}", msg="zshard needs a plain number from 70 up, such as 90")

    # Spack's Open MPI installs no internal headers.
    for release, digest in OPEN_MPI_SHA256.items():
        resource(
            name=f"openmpi-{release}",
            url=OPEN_MPI_URL.format(series=release.rpartition(".")[0], release=release),
            sha256=digest,
            placement=OPEN_MPI_FOLDER,
            when=f"^openmpi@{release}",
        )

    # A tarball's configure, once committed and cloned, may look older than its sources.
    force_autoreconf = True

    def configure_args(self) -> List[str]:
        spec = self.spec
        args = [
            f"--libdir={self.prefix.lib}",
            f"--with-ompi-source={self.stage.source_path}/{OPEN_MPI_FOLDER}",
            "--disable-tests",
            f"MPICC={spec['openmpi'].prefix.bin.mpicc}",
        ]
        if not spec.satisfies("+cuda"):
            return args + ["--without-cuda"]

        args += [f"--with-cuda={spec['cuda'].prefix}", f"NVCCFLAGS=-ccbin {self.compiler.cxx}"]
        if not spec.satisfies("cuda_arch=none"):
            args.append(f"--with-cuda-arch={','.join(spec.variants['cuda_arch'].value)}")
        return args

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        # Open MPI stops at the first folder that does not exist, so ours goes first. Setting the
        # variable replaces the default, which holds Open MPI's own components.
        env.prepend_path(COMPONENT_PATH, self.prefix.lib.openmpi)
        env.append_path(COMPONENT_PATH, "SYSTEM_DEFAULT")

    def test_info(self) -> None:
        """Check that zshard-info finds no problem."""
        Executable(self.prefix.bin.join("zshard-info"))()

    def test_served(self) -> None:
        """Check that zshard serves a job of two ranks, with right results."""
        mpirun = Executable(self.spec["openmpi"].prefix.bin.mpirun)
        output = mpirun(
            *"--allow-run-as-root --oversubscribe --timeout 300 -n 2 --mca coll zshard".split(),
            self.prefix.bin.join("zshard-bench"),
            "--max-bytes=64K",
            "--iterations=1",
            output=str,
        )
        print(output)
        assert "# served by: zshard" in output.splitlines(), "another component served the job"
