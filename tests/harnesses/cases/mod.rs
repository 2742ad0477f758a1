//! The tests. Each harness's module declares the shared cases and its own.

/// Declares an isolated test for each function of a `Project`. The module must import `ADAPTER`.
macro_rules! declare_tests {
    ($($case:ident),+ $(,)?) => {
        mod tests {
            $(
                #[test]
                #[ignore = "needs the harnesses; run .ci/harnesses"]
                fn $case() {
                    crate::isolation::run_isolated(
                        concat!(module_path!(), "::", stringify!($case)),
                        || super::$case(&crate::project::Project::create(&super::ADAPTER)),
                    );
                }
            )+
        }
    };
}

/// Declares the tests in `shared`, and the given ones.
macro_rules! declare_harness_tests {
    ($($case:ident),* $(,)?) => {
        use super::shared::*;
        declare_tests!(
            announces_messages_during_turn,
            announces_message_after_tool_error,
            sends_from_main_checkout,
            sends_from_worktree_after_setup,
            sends_from_worktree_with_committed_settings,
            worktree_has_own_default_name,
            two_agents_keep_their_names,
            denies_edit_of_reserved_file,
            runs_without_agentpost_installed,
            $($case),*
        );
    };
}

mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod shared;
mod wake;
