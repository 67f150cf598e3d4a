//! The command-line interface: parses the arguments, dispatches the command and returns its exit code.

mod args;
mod checks;
mod demo;
mod lists;
mod native;
mod output;
mod progress;
mod reconcile;
mod runtime;
mod status;
mod watch;
mod write;

use std::path::Path;

use args::{BlockCommand, CampaignCommand, Cli, Command, DrillArgs, ItemCommand, OrderSelectionArgs, ShopCommand};
use clap::{CommandFactory, Parser};
use output::Output;
use serde_json::json;

use crate::app::{self, App, Request};
use crate::config::{Config, ShopKind, find_config_file};
use crate::console;
use crate::domain::Verdict;
use crate::domain::plan_filter::PlanFilter;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, Language};
use crate::load_test::{LoadProfile, LoadTestOptions};
use crate::native::operations::Request as NativeRequest;
use crate::operations::rollback::OrderSelection;

/// The process exit code. The values are a documented interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitCode {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Findings = 3,
    Refused = 4,
    Incomplete = 5,
}

impl From<&Error> for ExitCode {
    fn from(error: &Error) -> Self {
        match error.kind {
            ErrorKind::InvalidInput => Self::Usage,
            ErrorKind::Refused => Self::Refused,
            _ => Self::Failed,
        }
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Balanced => Self::Success,
            Verdict::Findings => Self::Findings,
            Verdict::Incomplete => Self::Incomplete,
        }
    }
}

pub fn run() -> ExitCode {
    // Value parsers format their errors before `--lang` is known, so they use the locale.
    Language::from_locale().set_for_current_thread();
    let cli = Cli::parse();
    cli.lang.unwrap_or_else(Language::from_locale).set_for_process();
    let output = Output { json: cli.json };
    let result = match runtime::build_runtime(cli.command.as_ref()) {
        Ok(runtime) => {
            let result = runtime.block_on(Box::pin(dispatch(cli, output)));
            // Do not wait for a thread that is blocked reading from the terminal.
            runtime.shutdown_background();
            result
        }
        Err(cause) => Err(Error::failed(i18n::internal(cause))),
    };
    result.unwrap_or_else(|error| {
        output.print_error(&error);
        ExitCode::from(&error)
    })
}

async fn dispatch(cli: Cli, output: Output) -> Result<ExitCode> {
    let options = console::DisplayOptions { ascii: cli.ascii, ..console::DisplayOptions::from_environment() };
    let command = match cli.command {
        Some(Command::Demo { headless, seconds, native }) => {
            return demo::run(headless, seconds, native, options, output).await;
        }
        Some(Command::Init { attached }) => {
            let path = cli.config.as_deref().unwrap_or(Path::new("config.toml"));
            let kind = if attached { ShopKind::Attached } else { ShopKind::Native };
            return print_success(output, app::write_starter_config(path, kind)?);
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "flashops", &mut script);
            // The reader may close the pipe early, which is not an error.
            _ = std::io::Write::write_all(&mut std::io::stdout(), &script);
            return Ok(ExitCode::Success);
        }
        Some(Command::Man { folder }) => {
            let result =
                std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
            result.map_err(|cause| Error::failed(i18n::cannot_write(folder.display(), cause)))?;
            return print_success(output, i18n::op::man_written(folder.display()));
        }
        Some(Command::Shop(command)) => Some(*command),
        None => None,
    };
    let mut config = Config::load(&find_config_file(cli.config.as_deref())?)?;
    config.read_only |= cli.read_only;
    if let Some(ShopCommand::Serve { listen: Some(listen) }) = &command {
        config.serve.listen = *listen;
    }
    let app = App::new(config)?;
    let result = match command {
        Some(command) => run_shop_command(&app, command, output).await,
        None => console::run(&app, options).await.map(|()| ExitCode::Success),
    };
    app.shop().close().await;
    result
}

fn build_selection(
    OrderSelectionArgs { expired, order, orders_from, excess }: OrderSelectionArgs,
    encoding: Option<&'static encoding_rs::Encoding>,
) -> OrderSelection {
    match orders_from {
        Some(path) => OrderSelection::File { path, encoding },
        None if expired => OrderSelection::Expired,
        None if excess => OrderSelection::Excess,
        None => OrderSelection::Orders(order),
    }
}

fn build_load_test_options(args: DrillArgs) -> LoadTestOptions {
    let profile = LoadProfile {
        buyer_count: args.buyers,
        duration_seconds: args.seconds,
        shape: args.shape,
        repeat_ratio: args.repeat,
        payment_ratio: args.pay,
        connection_count: args.connections,
        seed: args.seed,
    };
    LoadTestOptions {
        campaign: args.id,
        profile,
        url: args.url,
        template_path: args.template,
        tokens_path: args.tokens,
        accepted_substring: args.accepted,
    }
}

/// Runs a read command directly, or converts a write command to a `Request` and runs that.
async fn run_shop_command(app: &App, command: ShopCommand, output: Output) -> Result<ExitCode> {
    let shop = app.shop();
    let (request, consent) = match command {
        ShopCommand::Migrate => return print_success(output, app.migrate().await?),
        ShopCommand::Doctor => return checks::run_doctor(shop, output).await,
        ShopCommand::Preflight { ids } => return checks::run_preflight(shop, &ids, output).await,
        ShopCommand::Status { id, follow: false } => {
            return status::print_status(shop, id, output).await;
        }
        ShopCommand::Status { id, follow: true } => {
            return status::follow_status(shop, id, output).await;
        }
        ShopCommand::Reconcile(args) => return reconcile::run(shop, args, output).await,
        ShopCommand::Buyer { id, buyer } => {
            return lists::trace_buyer(shop, &id, buyer, output).await;
        }
        ShopCommand::Audit { id, limit } => {
            return lists::list_audit_entries(shop, id, limit, output).await;
        }
        ShopCommand::DeadLetters(command) => {
            return lists::run_dead_letter_command(app, command, output).await;
        }
        ShopCommand::Watch { listen } => return watch::run(shop, listen).await,
        ShopCommand::Campaign(CampaignCommand::List) => {
            return lists::list_campaigns(shop, output).await;
        }
        ShopCommand::Campaign(CampaignCommand::Pause { id, consent }) => (Request::Pause(id), consent),
        ShopCommand::Campaign(CampaignCommand::Resume { id, consent }) => (Request::Resume(id), consent),
        ShopCommand::Campaign(CampaignCommand::RecordTotal { id, total, consent }) => {
            (Request::RecordTotal(id, total), consent)
        }
        ShopCommand::Serve { .. } => {
            return native::run_server(app, shop.config().serve.listen).await;
        }
        ShopCommand::Worker { drain } => return native::run_worker(app, drain, output).await,
        ShopCommand::Item(ItemCommand::List) => return native::list_items(app, output).await,
        ShopCommand::Block(BlockCommand::List) => return native::list_blocks(app, output).await,
        ShopCommand::Item(ItemCommand::Set { id, stock, consent }) => {
            (Request::Native(NativeRequest::SetItem(id, stock)), consent)
        }
        ShopCommand::Block(BlockCommand::Add(args)) => {
            (Request::Native(NativeRequest::Block(native::parse_block_args(&args)?)), args.consent)
        }
        ShopCommand::Block(BlockCommand::Remove(args)) => {
            (Request::Native(NativeRequest::Unblock(native::parse_block_args(&args)?)), args.consent)
        }
        ShopCommand::Campaign(CampaignCommand::Create { terms, consent }) => {
            (Request::Native(native::build_create_request(terms)), consent)
        }
        ShopCommand::Campaign(CampaignCommand::Import { file, encoding, ignored_columns, consent }) => (
            Request::Native(NativeRequest::Import(crate::native::operations::ImportFile {
                path: file,
                encoding,
                ignored_columns,
            })),
            consent,
        ),
        ShopCommand::Campaign(CampaignCommand::Resize { id, total, consent }) => {
            (Request::Native(NativeRequest::Resize(id, total)), consent)
        }
        ShopCommand::Campaign(CampaignCommand::Close { id, consent }) => {
            (Request::Native(NativeRequest::Close(id)), consent)
        }
        ShopCommand::Drill { args, consent } => (Request::LoadTest(Box::new(build_load_test_options(args))), consent),
        ShopCommand::Preload { ids, ttl, consent } => (Request::Preload(ids, ttl), consent),
        ShopCommand::Apply { plan, part, consent } => {
            let filter = PlanFilter {
                only_kinds: part.only,
                skipped_kinds: part.skip,
                campaigns: part.campaign,
                ..PlanFilter::default()
            };
            (Request::ApplyFile(plan, filter), consent)
        }
        ShopCommand::Rollback { id, which, encoding, consent } => {
            (Request::Rollback(id, build_selection(which, encoding)), consent)
        }
    };
    write::run(app, request, consent, output).await
}

fn print_success(output: Output, message: String) -> Result<ExitCode> {
    output.print_result(|| json!({ "message": message }), || vec![message.clone()]);
    Ok(ExitCode::Success)
}
