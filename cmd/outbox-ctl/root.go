package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

// version is set by release builds.
var version string

// app holds what every command shares: the global flags and the output streams.
type app struct {
	console
	files   []string
	loading loading
	// parsed is set once the command line has been accepted, so an earlier error is one of usage.
	parsed bool
}

func newApp() *app { return &app{console: newConsole()} }

func (a *app) root() *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:           "outbox-ctl",
		Short:         "Provision, watch and repair transactional outbox pipelines",
		Long:          "Provision, watch and repair transactional outbox pipelines.\n\n" + exitStatusHelp,
		Example:       "  outbox-ctl init\n  outbox-ctl apply\n  outbox-ctl status",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these two only after this hook.
			err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			a.parsed = err == nil
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !showVersion {
				return cmd.Help()
			}
			return show(a, build{buildVersion()}, func(b build) string { return "outbox-ctl version " + b.Version })
		},
	}
	// Cobra adds its own two flags only after it has looked for the command, so it takes the next word for their value.
	root.Flags().BoolVarP(&showVersion, "version", "v", false, "print the version")
	root.InitDefaultHelpFlag()
	flags := root.PersistentFlags()
	flags.StringArrayVarP(&a.files, "file", "f", []string{spec.DefaultFile}, "the pipeline's file, or a folder of them; may be repeated")
	flags.VarP(&a.format, "output", "o", "text or json")
	flags.BoolVarP(&a.yes, "yes", "y", false, "go ahead without asking")

	addGroup(root, "Set up", a.initCommand(), a.schemaCommand(), a.devCommand(), a.takingConnectorJSON(a.doctorCommand()))

	addGroup(root, "Provision", a.takingConnectorJSON(a.planCommand()), a.takingConnectorJSON(a.applyCommand()),
		a.takingConnectorJSON(a.destroyCommand()), a.importCommand(), a.sqlCommand(), a.connectorCommand())

	addGroup(root, "Drive the connector", a.pauseCommand(), a.resumeCommand(), a.restartCommand())

	addGroup(root, "Look", a.statusCommand(), a.slotsCommand(), a.pingCommand(), a.tailCommand(), a.traceCommand(), a.serveCommand())

	addGroup(root, "Audit and repair", a.verifyCommand(), a.pruneCommand(), a.recoverCommand(), a.republishCommand())

	addGroup(root, "Dead letters and positions", a.dltCommand(), a.seekCommand())
	return root
}

const exitStatusHelp = "Exit status: 0 fine, 1 error, 2 usage or invalid file, 3 found drift, ill health or missing events."

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// oneArgument says what is wanted, where cobra would only count.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument: %s", cmd.CommandPath(), what)
		}
		return nil
	}
}

type build struct {
	Version string `json:"version"`
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// withPipelines opens every pipeline that -f names for the length of use.
func (a *app) withPipelines(ctx context.Context, use func([]*pipeline.Pipeline) error) error {
	specs, err := a.loadSpecs(ctx)
	if err != nil {
		return err
	}
	pipelines := make([]*pipeline.Pipeline, len(specs))
	for i, s := range specs {
		if pipelines[i], err = pipeline.Open(ctx, s); err != nil {
			return err
		}
		defer pipelines[i].Close()
	}
	return use(pipelines)
}

// onPipeline makes the RunE of a command that works on exactly one pipeline.
func (a *app) onPipeline(use func(ctx context.Context, p *pipeline.Pipeline, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
			if len(pipelines) != 1 {
				return usageError{fmt.Errorf("%s works on one pipeline, and -f names %d: give one file", cmd.CommandPath(), len(pipelines))}
			}
			return use(cmd.Context(), pipelines[0], args)
		})
	}
}
