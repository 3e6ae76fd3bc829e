"""Studies and benchmarks that check the package through its public interface."""
