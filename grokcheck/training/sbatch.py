"""The executor behind `--slurm`. It stands apart because importing it needs submitit."""

from pathlib import Path

import submitit


class SlurmExecutor(submitit.SlurmExecutor):  # submitit takes the kind of cluster from the class's name
    """Puts the options on sbatch's command line. In the script alone they lose to the user's standing SBATCH_*
    variables, and to submitit's own lines where those come later."""

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        options = self.parameters["additional_parameters"].items()
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options]
        return ["sbatch", *flags, str(submission_file_path)]
