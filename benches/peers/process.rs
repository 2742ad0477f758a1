//! Runs and measures a process, and checks its exit status and line count.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

const SYNC_CALLS: &str = "trace=fsync,fdatasync,syncfs,sync,sync_file_range,msync";

/// A command that must exit 0 and print a known number of lines.
#[derive(Clone)]
pub struct Process {
    argv: Vec<OsString>,
    home: PathBuf,
    env: Vec<(&'static str, OsString)>,
    stdin: Option<String>,
    lines: RangeInclusive<usize>,
}

pub struct Cost {
    pub time: Duration,
    pub peak_megabytes: f64,
}

impl Process {
    /// Runs in `home`, with nothing in its environment but that `HOME`.
    pub fn new(program: impl AsRef<OsStr>, home: &Path) -> Self {
        let env = vec![("HOME", home.into())];
        Self {
            argv: vec![program.as_ref().into()],
            home: home.into(),
            env,
            stdin: None,
            lines: 0..=usize::MAX,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub fn with_path(self) -> Self {
        self.env("PATH", env::var_os("PATH").unwrap_or_default())
    }

    pub fn stdin(self, text: String) -> Self {
        Self { stdin: Some(text), ..self }
    }

    pub fn expect_lines(self, lines: usize) -> Self {
        Self { lines: lines..=lines, ..self }
    }

    pub fn expect_min_lines(self, lines: usize) -> Self {
        Self { lines: lines..=usize::MAX, ..self }
    }

    pub fn output(&self) -> Result<String> {
        let output = self.spawn()?.wait_with_output()?;
        self.check(&output)?;
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Measures the time from spawn to exit.
    pub fn time(&self) -> Result<Duration> {
        let start = Instant::now();
        let output = self.spawn()?.wait_with_output()?;
        let time = start.elapsed();
        self.check(&output)?;
        Ok(time)
    }

    /// Starts this command, then measures from spawning `trigger` to this command's first line.
    pub fn time_to_wake(&self, trigger: &Self) -> Result<Duration> {
        let mut waiter = self.spawn()?;
        let mut stdout = BufReader::new(waiter.stdout.take().context("no stdout")?);
        let mut printed = Vec::new();
        // No tool signals that it has started waiting.
        thread::sleep(Duration::from_millis(150));

        let start = Instant::now();
        let triggered = trigger.spawn()?;
        stdout.read_until(b'\n', &mut printed)?;
        let time = start.elapsed();

        stdout.read_to_end(&mut printed)?;
        let waited = Output { stdout: printed, ..waiter.wait_with_output()? };
        trigger.check(&triggered.wait_with_output()?)?;
        self.check(&waited)?;
        Ok(time)
    }

    pub fn measure_cost(&self, gnu_time: &Path) -> Result<Cost> {
        let (time, kilobytes) = self.run_under(gnu_time, &["-f", "%M"])?;
        Ok(Cost {
            time,
            peak_megabytes: kilobytes.trim().parse::<f64>().context("reading peak memory")?
                / 1024.0,
        })
    }

    pub fn count_syncs(&self, strace: &Path) -> Result<f64> {
        let (_, trace) =
            self.run_under(strace, &["-f", "-qq", "-e", SYNC_CALLS, "-e", "signal=none"])?;
        Ok(trace.lines().filter(|line| !line.contains("resumed>")).count() as f64)
    }

    /// Runs under `observer`, which writes a report to `-o FILE`. Returns the time and the report.
    fn run_under(&self, observer: &Path, args: &[&str]) -> Result<(Duration, String)> {
        let report = self.home.join("report");
        let argv = Self::new(observer, &self.home)
            .args(args)
            .args(["-o"])
            .args([&report])
            .args(&self.argv)
            .argv;
        let time = Self { argv, ..self.clone() }.time()?;
        Ok((time, fs::read_to_string(report)?))
    }

    pub fn spawn(&self) -> Result<Child> {
        let mut child = Command::new(&self.argv[0])
            .args(&self.argv[1..])
            .current_dir(&self.home)
            .env_clear()
            .envs(self.env.iter().map(|(name, value)| (name, value)))
            .stdin(if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("starting `{}`", self.summary()))?;
        if let Some((mut pipe, text)) = child.stdin.take().zip(self.stdin.as_ref()) {
            pipe.write_all(text.as_bytes())?;
        }
        Ok(child)
    }

    fn check(&self, output: &Output) -> Result<()> {
        let lines = memchr::memchr_iter(b'\n', &output.stdout).count();
        ensure!(
            output.status.success() && self.lines.contains(&lines),
            "`{}` ended with {} and printed {lines} lines, expected {}: {:.500}",
            self.summary(),
            output.status,
            self.lines.start(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    fn summary(&self) -> String {
        format!("{:.200}", self.argv.join(OsStr::new(" ")).to_string_lossy())
    }
}
