"""Made-up recordings, in which the atria and the ventricles are laid out apart."""
