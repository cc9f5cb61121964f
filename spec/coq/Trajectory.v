(* The run of any rule with one accumulator, on one coordinate (R8). *)
From Coq Require Import Reals List Lia.
Import ListNotations.
Open Scope R_scope.

(* Both functions take η, g, x and the accumulator of the round before. *)
Record rule := {
  first : R;
  accumulate : R -> R -> R -> R -> R;
  descend : R -> R -> R -> R -> R
}.

Section Run.
  Variables (p : rule) (x1 : R).

  (* A state is x and the accumulator. An input is η and g. *)
  Definition round (s input : R * R) : R * R :=
    (fst s - descend p (fst input) (snd input) (fst s) (snd s),
     accumulate p (fst input) (snd input) (fst s) (snd s)).

  (* An infinite run, whose inputs count from 1. After t rounds it holds x_{t+1} and r_t. *)
  Fixpoint after (lr g : nat -> R) (t : nat) : R * R :=
    match t with
    | O => (x1, first p)
    | S k => round (after lr g k) (lr t, g t)
    end.

  Definition r lr g t := snd (after lr g t).
  Definition step lr g t := fst (after lr g (t - 1)) - fst (after lr g t).

  (* A finite run. *)
  Fixpoint iterates_from (s : R * R) (inputs : list (R * R)) : list R :=
    fst s :: match inputs with
             | [] => []
             | input :: rest => iterates_from (round s input) rest
             end.

  Definition iterates := iterates_from (x1, first p).

  Theorem one_more_iterate_than_gradients inputs : length (iterates inputs) = S (length inputs).
  Proof.
    unfold iterates. generalize (x1, first p).
    induction inputs as [|input rest IH]; intro s; simpl; [|rewrite IH]; reflexivity.
  Qed.

  Theorem later_inputs_do_not_matter lr g lr' g' T :
    (forall t, (1 <= t <= T)%nat -> lr t = lr' t /\ g t = g' t) -> after lr g T = after lr' g' T.
  Proof.
    induction T as [|T IH]; intro same; [reflexivity|]. simpl.
    destruct (same (S T)) as [-> ->]; [lia|]. rewrite IH; [reflexivity|]. intros; apply same; lia.
  Qed.

  Theorem finite_run_is_a_prefix lr g T :
    iterates (map (fun t => (lr t, g t)) (seq 1 T)) =
      map (fun t => fst (after lr g t)) (seq 0 (S T)).
  Proof.
    unfold iterates. change (x1, first p) with (after lr g 0). generalize 0%nat.
    induction T as [|T IH]; intro k; [reflexivity|]. simpl. f_equal. apply (IH (S k)).
  Qed.
End Run.
