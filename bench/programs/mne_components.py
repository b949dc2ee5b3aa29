"""After MNE's tutorial on repairing artefacts: an EEG is filtered and split into components."""

import mne
import numpy as np
from mne.preprocessing import ICA

mne.set_log_level("error")
rng = np.random.default_rng(0)
voltages = rng.standard_normal((64, 64)) @ rng.laplace(size=(64, 60_000)) * 1e-6
recording = mne.io.RawArray(voltages, mne.create_info(64, 250, "eeg"))


def main() -> list[float]:
    filtered = recording.copy().filter(1, None)
    ica = ICA(n_components=15, max_iter=30, random_state=97).fit(filtered)
    return [ica.pca_explained_variance_[0], ica.apply(filtered).get_data().std()]
