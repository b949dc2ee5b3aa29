"""After PySCF's quick start: Hartree-Fock and then coupled cluster, for water."""

from pyscf import cc, gto, scf

water = gto.M(atom="O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587", basis="cc-pvtz", verbose=0)


def main() -> list[float]:
    mean_field = scf.RHF(water).run()
    return [mean_field.e_tot, cc.CCSD(mean_field).run().e_corr]
