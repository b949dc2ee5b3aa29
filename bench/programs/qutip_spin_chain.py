"""After QuTiP's tutorial on a Heisenberg chain: its levels, and the motion of one flipped spin."""

import numpy as np
import qutip

SPINS = 9


def on_site(operator: qutip.Qobj, site: int) -> qutip.Qobj:
    return qutip.tensor([operator if i == site else qutip.qeye(2) for i in range(SPINS)])


def main() -> list[float]:
    paulis = qutip.sigmax(), qutip.sigmay(), qutip.sigmaz()
    x, y, z = ([on_site(pauli, site) for site in range(SPINS)] for pauli in paulis)
    links = (each[i] * each[i + 1] for each in (x, y, z) for i in range(SPINS - 1))
    hamiltonian = -np.pi * sum(z) - 0.1 * np.pi * sum(links) + 0.3 * x[0]
    levels, states = hamiltonian.eigenstates()
    start = qutip.basis([2] * SPINS, [1] + [0] * (SPINS - 1))
    motion = qutip.sesolve(hamiltonian, start, np.linspace(0, 20, 100), e_ops=z[-1])
    half = states[len(states) // 2].ptrace(range(SPINS // 2))
    return [levels[0], qutip.entropy_vn(half) + 1, motion.expect[0][-1]]
