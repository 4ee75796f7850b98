//! The launcher that started this process, as its variables tell.

use std::env;

const OPEN_MPI: [&str; 2] = ["libmpi.so.40", "libmpi.so.20"];
const MPICH: [&str; 4] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_abi.so.1"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Launcher {
    pub(crate) name: &'static str,
    pub(crate) processes: usize,
    prefers_mpich: bool,
}

impl Launcher {
    pub(crate) fn detect() -> Option<Self> {
        Self::from_variables(|name| env::var(name).ok())
    }

    /// `mpirun` inside a Slurm job starts its daemons with `srun`, so its own variables come first.
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let found = |size: &str, name, prefers_mpich| {
            Some(Self { name, processes: variable(size)?.parse().ok()?, prefers_mpich })
        };
        // A shell from `srun --pty` is a step too, but what is typed there was not launched.
        let is_shell = variable("SLURM_PTY_PORT").is_some();
        let slurm = found("SLURM_STEP_NUM_TASKS", "srun", variable("PMIX_RANK").is_none()).filter(|_| !is_shell);
        found("OMPI_COMM_WORLD_SIZE", "Open MPI's launcher", false)
            .or_else(|| found("PMI_SIZE", "a PMI launcher (MPICH's, or srun --mpi=pmi2)", true))
            .or(slurm)
    }

    /// The library files to try, the launcher's own family first.
    pub(super) fn libraries(launcher: Option<Self>) -> Vec<&'static str> {
        if launcher.is_some_and(|launcher| launcher.prefers_mpich) {
            [&MPICH[..], &OPEN_MPI, &["libmpi.so"]].concat()
        } else {
            [&OPEN_MPI[..], &MPICH, &["libmpi.so"]].concat()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &[(&str, &str)]) -> Option<(usize, &'static str)> {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Launcher::from_variables(lookup).map(|launcher| (launcher.processes, Launcher::libraries(Some(launcher))[0]))
    }

    #[test]
    fn the_innermost_launcher_picks_the_library() {
        let step = ("SLURM_STEP_NUM_TASKS", "2");
        assert_eq!(detect(&[step, ("OMPI_COMM_WORLD_SIZE", "16")]), Some((16, "libmpi.so.40")));
        assert_eq!(detect(&[step, ("PMI_SIZE", "16")]), Some((16, "libmpi.so.12")));
        assert_eq!(detect(&[step, ("PMIX_RANK", "0")]), Some((2, "libmpi.so.40")));
        assert_eq!(detect(&[step, ("SLURM_PTY_PORT", "4000")]), None);
        assert_eq!(detect(&[("SLURM_NTASKS", "8")]), None);
    }
}
