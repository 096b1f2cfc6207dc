# $(call nnetgen_add_model,NAME,MODEL,FOLDER,OPTIONS), for GNU Make.
#
# Adds the rules that turn the file MODEL into objects in FOLDER. MODEL and FOLDER may hold plain
# spaces. OPTIONS goes to the shell as it is. These are then defined, with spaces escaped:
#
#   NAME_HEADER    a prerequisite of whatever includes NAME.h
#   NAME_SOURCES   the C files
#   NAME_OBJECTS   their objects, built with CC, CPPFLAGS and CFLAGS
#   NAME_WEIGHTS   NAME.bin, with --weights-file
#   check-NAME     a target that runs `nnetgen check` on those sources, with NAME_CHECK_OPTIONS

NNETGEN ?= nnetgen

nnetgen_space := $(subst ,, )
nnetgen_escape = $(subst $(nnetgen_space),\ ,$1)
nnetgen_quote = '$(subst ','\'',$1)'
nnetgen_in_folder = $(foreach file,$2,$(call nnetgen_escape,$($1_FOLDER))/$(file))
nnetgen_given = $(filter $2,$($1_OPTIONS))
# A package has its sources in src, in one file and with a self-test.
nnetgen_package := --package --package=%
nnetgen_in_sources = $(call nnetgen_in_folder,$1,$(addprefix $(if $(call nnetgen_given,$1,$(nnetgen_package)),src/),$2))
# Make takes a name like run(1) for a member of an archive. The depfile has another name for it.
nnetgen_parenthesis := )
nnetgen_prerequisite = $(if $(filter %$(nnetgen_parenthesis),$1),,$(call nnetgen_escape,$1))
nnetgen_arguments = $(call nnetgen_quote,$($1_MODEL)) --name $1 $($1_OPTIONS)
nnetgen_command = $(NNETGEN) generate $(call nnetgen_arguments,$1) \
  -o $(call nnetgen_quote,$($1_FOLDER)) --depfile $(call nnetgen_quote,$($1_FOLDER)/$1.depends)

# Dates do not show a changed command or a deleted file.
nnetgen_record = $(call nnetgen_quote,$($1_FOLDER)/$1.command)
nnetgen_print = printf '%s\n' $(call nnetgen_quote,$(call nnetgen_command,$1))
nnetgen_force = $(shell ls $($1_SOURCES) $($1_WEIGHTS) $($1_RUNTIME) >/dev/null 2>&1 && \
  $(call nnetgen_print,$1) | cmp -s - $(call nnetgen_record,$1) || echo nnetgen-force)

# nnetgen writes the header last, so it stands for all the files, and -j runs nnetgen only once.
define nnetgen_rules
$1_MODEL := $$(strip $$2)
$1_FOLDER := $$(strip $$3)
$1_OPTIONS := $$4
$1_UNITS := $1 $$(if $$(call nnetgen_given,$1,--single-file --weights-file $$(nnetgen_package)),,$1_data) \
  $$(if $$(call nnetgen_given,$1,--self-test $$(nnetgen_package)),$1_self_test)
$1_HEADER := $$(call nnetgen_in_sources,$1,$1.h)
$1_SOURCES := $$(call nnetgen_in_sources,$1,$$($1_UNITS:=.c))
$1_OBJECTS := $$(call nnetgen_in_sources,$1,$$($1_UNITS:=.o))
$1_WEIGHTS := $$(if $$(call nnetgen_given,$1,--weights-file),$$(call nnetgen_in_folder,$1,$1.bin))
$1_RUNTIME := $$(if $$(call nnetgen_given,$1,--single-file $$(nnetgen_package)),,$$(call nnetgen_in_folder,$1,nnet.h nnet.c))

nnetgen_goal := $$(.DEFAULT_GOAL)

$$($1_HEADER): $$(call nnetgen_prerequisite,$$($1_MODEL)) $$(call nnetgen_force,$1)
	@rm -f $$(call nnetgen_record,$1)
	$$(call nnetgen_command,$1)
	@$$(call nnetgen_print,$1) > $$(call nnetgen_record,$1)

$$($1_SOURCES) $$($1_WEIGHTS): $$($1_HEADER) ;

$$($1_OBJECTS): $$($1_HEADER) $$($1_SOURCES)
	$$(CC) $$(CPPFLAGS) $$(CFLAGS) -c $$(call nnetgen_quote,$$(@:.o=.c)) -o $$(call nnetgen_quote,$$@)

.PHONY: check-$1 nnetgen-force
check-$1: $$($1_HEADER)
	$$(NNETGEN) check $$(call nnetgen_arguments,$1) --generated $$(call nnetgen_quote,$$($1_FOLDER)) $$($1_CHECK_OPTIONS)

-include $$(call nnetgen_in_folder,$1,$1.depends)

.DEFAULT_GOAL := $$(nnetgen_goal)
endef

nnetgen_add_model = $(eval $(call nnetgen_rules,$(strip $1)))
