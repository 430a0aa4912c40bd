"""HDF5, and what is built on it: MATLAB 7.3, AnnData and pandas frames."""
